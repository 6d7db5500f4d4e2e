#include "signals.h"

#include <stdatomic.h>
#include <stddef.h>

static const int STOP_SIGNALS[] = {SIGTERM, SIGUSR1, SIGINT};
enum { STOP_SIGNAL_COUNT = sizeof STOP_SIGNALS / sizeof STOP_SIGNALS[0] };

static WeftWorld *_Atomic stoppable;
static atomic_bool interrupted;

sigset_t stop_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < STOP_SIGNAL_COUNT; i++) {
        sigaddset(&set, STOP_SIGNALS[i]);
    }
    return set;
}

static void request_stop(int number) {
    WeftWorld *world = stoppable;
    if (number == SIGINT) {
        interrupted = true;
    }
    if (world) {
        weft_world_request_stop(world);
    }
}

void signals_stop_world(WeftWorld *world) {
    stoppable = world;
    for (int i = 0; world && i < STOP_SIGNAL_COUNT; i++) {
        int once = STOP_SIGNALS[i] == SIGINT ? (int)SA_RESETHAND : 0;
        sigaction(STOP_SIGNALS[i],
                  &(struct sigaction){.sa_handler = request_stop, .sa_flags = SA_RESTART | once}, NULL);
    }
}

void signals_finish(void) {
    if (interrupted) {
        raise(SIGINT);
    }
}
