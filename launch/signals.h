/* The signals that ask a run to write a checkpoint and stop: SIGTERM, SIGUSR1 and SIGINT. */
#ifndef WEFT_LAUNCH_SIGNALS_H
#define WEFT_LAUNCH_SIGNALS_H

#include <signal.h>
#include <weft/world.h>

sigset_t stop_signals(void);

/* From now on they go to the world, or with NULL nowhere. A second SIGINT ends the process at once. */
void signals_stop_world(WeftWorld *world);

/* Ends the process by SIGINT if that was caught, as a shell expects. */
void signals_finish(void);

#endif
