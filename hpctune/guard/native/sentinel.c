#include "sentinel.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MILLISECONDS 100 /* the sender may come to the child a little later */

static pid_t child;

int sentinel_start(void) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return -1;
    pid_t guard = getpid();
    if (!(child = fork())) {
        sigset_t watched;
        sigprocmask(SIG_SETMASK, NULL, &watched);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int number; getppid() == guard && !sigwait(&watched, &number);)
            if (write(ends[1], &number, sizeof number) < 0) break;
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

bool sentinel_got(int sentinel, int number) {
    static int counts[NSIG];
    for (int got; sentinel >= 0 && !counts[number]; counts[got]++)
        if (poll(&(struct pollfd){sentinel, POLLIN, 0}, 1, PATIENCE_MILLISECONDS) <= 0 ||
            read(sentinel, &got, sizeof got) != sizeof got)
            return false;
    return counts[number] && counts[number]--;
}

void sentinel_end(int sentinel) {
    close(sentinel);
    if (child > 0 && !kill(child, SIGKILL)) waitpid(child, NULL, 0);
    child = 0;
}
