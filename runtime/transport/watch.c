#include "runtime/transport/state.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <omp.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    SPINS = 4000,   /* About 50 microseconds: a rank that is on time arrives within that. */
    YIELDS = 20000, /* Then some milliseconds of offering the core to others, before sleeping. */
    NAP_NANOSECONDS = 50000,
    MOST_NAMED = 8,
    NOBODY = -1,
};

/* In seconds. */
static const double LOOK_INTERVAL = 0.02;
static const double LONGEST_PAUSE = 1; /* A longer one was a suspended job's, and is nobody's fault. */
static const double ANSWER_TIME = 3;
static const double ANSWER_TIME_AFTER_DEATH = 0.1; /* mpirun is about to kill the survivors. */

struct Member {
    char host[HOST_NAME_MAX + 1];
    pid_t process;
    ino_t process_space; /* Ranks in different containers do not see each other's processes. */
};

void watch_start(Transport *transport) {
    struct stat space = {0};
    stat("/proc/self/ns/pid", &space);
    Member own = {.process = getpid(), .process_space = space.st_ino};
    gethostname(own.host, sizeof own.host - 1);
    Member *members = ARENA_ARRAY(&transport->arena, Member, transport->size);
    transport_gather_all(transport, &own, sizeof own, members);
    transport->members = members;
}

const char *transport_label(Transport *transport, int rank) {
    return arena_format(&transport->arena, "rank %d on %s", rank, transport->members[rank].host);
}

void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

static int find_dead_neighbour(const Transport *transport) {
    ino_t space = transport->members[transport->rank].process_space;
    for (int rank = 0; space && rank < transport->size; rank++) {
        const Member *member = &transport->members[rank];
        if (transport->node_ranks[rank] >= 0 && member->process_space == space && kill(member->process, 0) &&
            errno == ESRCH) {
            return rank;
        }
    }
    return NOBODY;
}

typedef struct {
    int dead;     /* A rank, or NOBODY. */
    int reported; /* The sender is telling the user, so that a rank that comes late need not. */
} Alarm;

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the requests are freed, since they may never complete.
static void raise_alarm(Transport *transport, Alarm alarm) {
    const Alarm *kept = arena_copy(&transport->arena, &alarm, sizeof alarm);
    for (int rank = 0; rank < transport->size; rank++) {
        if (rank != transport->rank && rank != alarm.dead) {
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Isend(kept, sizeof *kept, MPI_BYTE, rank, TAG_ALARM, transport->all, &request);
            MPI_Request_free(&request);
        }
    }
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

/* Merges the next alarm into `known`, and returns its sender, or NOBODY. */
static int hear_alarm(Transport *transport, Alarm *known) {
    int arrived = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, TAG_ALARM, transport->all, &arrived, &status);
    if (!arrived) {
        return NOBODY;
    }
    Alarm alarm;
    MPI_Recv(&alarm, sizeof alarm, MPI_BYTE, status.MPI_SOURCE, TAG_ALARM, transport->all, MPI_STATUS_IGNORE);
    known->dead = known->dead == NOBODY ? alarm.dead : known->dead;
    known->reported |= alarm.reported;
    return status.MPI_SOURCE;
}

static void blame_silent(Transport *transport, const bool *answered) {
    const char *names = "";
    int count = 0;
    for (int rank = 0; rank < transport->size; rank++) {
        if (!answered[rank] && count++ < MOST_NAMED) {
            names = arena_format(&transport->arena, "%s%s%s", names, count > 1 ? ", " : "",
                                 transport_label(transport, rank));
        }
    }
    if (count > MOST_NAMED) {
        names = arena_format(&transport->arena, "%s and %d more", names, count - MOST_NAMED);
    }
    error_set(&transport->loss, STATUS_FAILED,
              "%s waited %g s for %s; if that was only slowness, raise parallel.timeout",
              transport_label(transport, transport->rank), transport->timeout,
              count ? arena_format(&transport->arena, "%s: stalled, dead or cut off", names)
                    : "ranks that are waiting too, so a link between two of them may be cut");
}

/* `caller` raised the first alarm that this rank knows of. */
static void call_roll(Transport *transport, Alarm known, int caller) {
    bool *answered = ARENA_ARRAY(&transport->arena, bool, transport->size);
    answered[transport->rank] = answered[caller] = true;
    raise_alarm(transport, known);
    double start = omp_get_wtime();
    while (omp_get_wtime() - start < (known.dead == NOBODY ? ANSWER_TIME : ANSWER_TIME_AFTER_DEATH)) {
        int sender = hear_alarm(transport, &known);
        if (sender == NOBODY) {
            nap();
        } else {
            answered[sender] = true;
        }
    }
    if (known.dead == NOBODY) {
        blame_silent(transport, answered);
    } else {
        error_set(&transport->loss, STATUS_FAILED, "%s died", transport_label(transport, known.dead));
    }
    int first = 0;
    while (!answered[first]) {
        first++;
    }
    transport->speaks = first == transport->rank && !known.reported;
    if (transport->speaks) {
        raise_alarm(transport, (Alarm){.dead = known.dead, .reported = true});
    }
}

static void look_round(Transport *transport, const Wait *wait) {
    Alarm known = {.dead = find_dead_neighbour(transport)};
    int caller = hear_alarm(transport, &known);
    if (caller != NOBODY || known.dead != NOBODY || wait->waited > transport->timeout) {
        call_roll(transport, known, caller == NOBODY ? transport->rank : caller);
    }
}

bool wait_pause(Transport *transport, Wait *wait) {
    if (++wait->pauses <= SPINS && !transport->crowded) {
        return true;
    }
    if (wait->pauses > SPINS + YIELDS) {
        nap();
    } else {
        sched_yield();
    }
    double now = omp_get_wtime();
    wait->waited += wait->mark > 0 ? fmin(now - wait->mark, LONGEST_PAUSE) : 0;
    wait->mark = now;
    if (wait->waited > wait->looked + LOOK_INTERVAL && transport->members) {
        wait->looked = wait->waited;
        look_round(transport, wait);
    }
    return !transport_is_lost(transport);
}
