#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define USUAL_STACK (8 << 20)

static const int CHANGED[] = {SIGPIPE, SIGXFSZ, SIGCHLD};
static sigset_t ignored, blocked;
static struct rlimit processes, files;
static int log_stream = STDERR_FILENO;

static struct rlimit raise_limit(int resource) {
    struct rlimit before = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &before);
    setrlimit(resource, &(struct rlimit){before.rlim_max, before.rlim_max});
    return before;
}

void process_borrow(void) {
    sigprocmask(SIG_SETMASK, NULL, &blocked);
    for (size_t i = 0; i < sizeof CHANGED / sizeof *CHANGED; i++)
        if (signal(CHANGED[i], CHANGED[i] == SIGCHLD ? SIG_DFL : SIG_IGN) == SIG_IGN)
            sigaddset(&ignored, CHANGED[i]);
    processes = raise_limit(RLIMIT_NPROC);
    files = raise_limit(RLIMIT_NOFILE);
    /* No file may take a closed stream's number. For the command, it is closed again. */
    for (int stream = 0; stream < 3; stream++)
        if (fcntl(stream, F_GETFD) < 0 && errno == EBADF) open("/dev/null", O_RDWR | O_CLOEXEC);
}

void process_restore(void) {
    for (size_t i = 0; i < sizeof CHANGED / sizeof *CHANGED; i++) {
        signal(CHANGED[i], SIG_IGN); /* which discards one that is pending */
        if (!process_was_ignoring(CHANGED[i])) signal(CHANGED[i], SIG_DFL);
    }
    setrlimit(RLIMIT_NPROC, &processes);
    setrlimit(RLIMIT_NOFILE, &files);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

bool process_was_ignoring(int signal_number) { return sigismember(&ignored, signal_number) == 1; }

static void set_soft_limit(int resource, rlim_t wanted) {
    struct rlimit limit;
    if (getrlimit(resource, &limit)) return;
    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    setrlimit(resource, &limit);
}

void process_widen_limits(void) {
    const int raised[] = {RLIMIT_AS,  RLIMIT_DATA,  RLIMIT_FSIZE,
                          RLIMIT_CPU, RLIMIT_NPROC, RLIMIT_NOFILE};
    for (size_t i = 0; i < sizeof raised / sizeof *raised; i++)
        set_soft_limit(raised[i], RLIM_INFINITY);
    set_soft_limit(RLIMIT_STACK, USUAL_STACK); /* also each thread's */
    set_soft_limit(RLIMIT_CORE, 0);
}

void process_tell_limits(int descriptor) {
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit = resource == RLIMIT_NPROC ? processes : files;
        if (resource != RLIMIT_NPROC && resource != RLIMIT_NOFILE) getrlimit(resource, &limit);
        dprintf(descriptor, "%lld ", (long long)limit.rlim_cur);
    }
    dprintf(descriptor, "\n");
}

void process_log_to(int descriptor) {
    if (descriptor > STDERR_FILENO && !fcntl(descriptor, F_SETFD, FD_CLOEXEC))
        log_stream = descriptor;
}

int process_log(void) { return log_stream; }

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

bool write_all(int descriptor, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const char *)bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

void say(const char *format, ...) {
    char line[4096] = "hpctune: ";
    va_list values;
    va_start(values, format);
    vsnprintf(line + strlen(line), sizeof line - strlen(line) - 1, format, values);
    va_end(values);
    write_all(log_stream, line, strlen(strcat(line, "\n")));
}

void exit_like(int status) {
    if (WIFSIGNALED(status)) {
        sigset_t own;
        sigemptyset(&own);
        sigaddset(&own, WTERMSIG(status));
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(WTERMSIG(status), SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &own, NULL);
        raise(WTERMSIG(status));
    }
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

void finish(int status, const char *output, size_t size) {
    if (write_all(STDOUT_FILENO, output, size)) _exit(status);
    if (errno == EPIPE) _exit(128 + SIGPIPE);
    say("error: [Errno %d] %s", errno, strerror(errno));
    _exit(1);
}
