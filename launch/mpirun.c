#include "mpirun.h"

#include "signals.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/status.h>

/* Weft binds ranks itself. */
static const char *const ALWAYS[] = {
    "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--stdin", "none"};

enum { ALWAYS_COUNT = sizeof ALWAYS / sizeof ALWAYS[0], MOST_ADDED = ALWAYS_COUNT + 8 };

/* Returns only after saying why it could not. */
static int become_mpirun(const Options *options, int count, char *const *arguments) {
    const char *hostfile = options->values[OPTION_HOSTFILE];
    if (hostfile && access(hostfile, R_OK)) {
        fprintf(stderr, "weft: %s: %s\n", hostfile, strerror(errno));
        return WEFT_BAD_INPUT;
    }
    char self[PATH_MAX];
    char ranks[sizeof "2147483647"];
    const char **line = calloc((size_t)count + MOST_ADDED, sizeof *line);
    if (line && realpath("/proc/self/exe", self)) {
        int length = ALWAYS_COUNT;
        memcpy((void *)line, (const void *)ALWAYS, sizeof ALWAYS);
        if (options->ranks) {
            snprintf(ranks, sizeof ranks, "%u", (unsigned)options->ranks);
            line[length++] = "-np";
            line[length++] = ranks;
        }
        if (hostfile) {
            line[length++] = "--hostfile";
            line[length++] = hostfile;
        } else {
            /* Its banners would bury the one error message, but only it can tell of a host that is down. */
            line[length++] = "--quiet";
        }
        line[length++] = self;
        /* The ranks write to a pipe, so only this process can see the terminal. */
        line[length++] = isatty(STDERR_FILENO) ? "--progress=live" : "--progress=lines";
        for (int i = 1; i < count; i++) {
            line[length++] =
                strcmp(arguments[i], ":") != 0 ? arguments[i] : "./:"; /* A colon alone is mpirun's. */
        }
        execvp(line[0], (char *const *)line);
    }
    fprintf(stderr, "weft: cannot start mpirun: %s\n", strerror(errno));
    free((void *)line);
    return WEFT_FAILED;
}

/* mpirun kills its ranks a second after passing SIGTERM on, but leaves them all the time that they need after
 * SIGUSR1. That is repeated, since ranks that have not started yet miss it. Whoever asks again later gets
 * mpirun's own way. */
static int supervise(pid_t mpirun, const sigset_t *awaited) {
    static const struct timespec REPEAT = {.tv_sec = 1};
    int asked = 0;
    bool repeated = false;
    int status = 0;
    while (waitpid(mpirun, &status, WNOHANG) == 0) {
        int number = sigtimedwait(awaited, NULL, asked ? &REPEAT : NULL);
        bool is_request = number > 0 && number != SIGCHLD;
        asked = is_request ? number : asked;
        repeated |= asked && number < 0;
        if (asked && number != SIGCHLD) {
            kill(mpirun, is_request && repeated && number != SIGUSR1 ? SIGTERM : SIGUSR1);
        }
    }
    if (asked == SIGINT) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
        sigprocmask(SIG_UNBLOCK, awaited, NULL);
    }
    return WIFEXITED(status) && WEXITSTATUS(status) <= WEFT_BAD_INPUT ? WEXITSTATUS(status) : WEFT_FAILED;
}

int mpirun_run(const Options *options, int count, char *const *arguments) {
    sigset_t awaited = stop_signals();
    sigset_t before;
    sigaddset(&awaited, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    pid_t mpirun = fork();
    if (mpirun < 0) {
        fprintf(stderr, "weft: no process for mpirun: %s\n", strerror(errno));
        return WEFT_FAILED;
    }
    if (mpirun > 0) {
        return supervise(mpirun, &awaited);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    _exit(become_mpirun(options, count, arguments));
}

static bool is_mpirun(pid_t process) {
    char link[sizeof "/proc/2147483647/exe"];
    char path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%u/exe", (unsigned)process);
    const char *name = realpath(link, path) ? strrchr(path, '/') : "";
    return !strcmp(name, "/orterun"); /* Its real name in Open MPI 4. */
}

void mpirun_ensure_exit(void) {
    enum { PATIENCE_MILLISECONDS = 5000 };
    pid_t parent = getppid();
    struct pollfd mpirun = {.fd = is_mpirun(parent) ? (int)syscall(SYS_pidfd_open, parent, 0) : -1,
                            .events = POLLIN};
    if (mpirun.fd < 0 || fork() != 0) {
        return;
    }
    /* Out of the rank's process group and pipes, this outlives it. SIGTERM would only make mpirun wait again.
     */
    setsid();
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    if (poll(&mpirun, 1, PATIENCE_MILLISECONDS) == 0) {
        syscall(SYS_pidfd_send_signal, mpirun.fd, SIGKILL, NULL, 0);
    }
    _exit(0);
}
