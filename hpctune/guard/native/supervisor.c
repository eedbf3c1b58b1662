#include "supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"
#include "sentinel.h"

#define TIMED_OUT_STATUS 124
#define LEARNING_FACTOR 10 /* it may take this much longer than choosing */

struct run {
    pid_t child; /* 0 once it has ended */
    struct worker *worker;
    int outlets[2]; /* the worker reads them for as long as it lives */
    int status, seconds;
    int sentinel; /* or -1 */
    bool timed_out, was_signalled;
    struct message replacement; /* the command to become, since this one has failed */
    double began;
};

static double in_seconds(struct timeval time) { return (double)time.tv_sec + time.tv_usec / 1e6; }

static void close_outlet(struct run *run, int stream) {
    close(run->outlets[stream]);
    run->outlets[stream] = -1;
}

static bool copy_output(struct run *run, int stream) {
    char chunk[1 << 16];
    ssize_t count = read(run->outlets[stream], chunk, sizeof chunk);
    if (count < 0 && errno == EAGAIN) return false;
    if (count > 0 && write_all(stream + 1, chunk, (size_t)count)) return true;
    close_outlet(run, stream);
    return false;
}

static void take_message(struct run *run, struct message message) {
    if (message.kind == CLOSE) {
        close_outlet(run, *message.bytes == '2');
    } else if (message.kind == TIMED_OUT) {
        run->timed_out = true;
    } else if (message.kind == REMOVE) {
        worker_note_scratch(run->worker, message.bytes);
    } else if ((message.kind == EXEC || message.kind == START) && !run->child &&
               !run->was_signalled) {
        run->replacement = message;
    } else {
        const char *cause = worker_end(run->worker, &message, LEARNING_FACTOR * run->seconds);
        /* A signal to the whole job ends the worker too. */
        if (message.kind != EXIT && !(run->worker->has_reaper && run->was_signalled))
            say("warning: %s; that costs a record at most", cause);
    }
}

static void take_signal(struct run *run, int signals) {
    struct signalfd_siginfo received;
    if (read(signals, &received, sizeof received) != sizeof received) return;
    int number = (int)received.ssi_signo;
    bool is_from_keyboard =
        received.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    if (number == SIGCHLD) return;
    run->was_signalled |= number != SIGCONT;
    bool is_shared = sentinel_got(run->sentinel, number) && getpgid(run->child) == getpgrp();
    if (is_from_keyboard || is_shared) return; /* it has reached the others by itself */
    if (run->worker->socket >= 0) kill(run->worker->pid, number); /* it records no such run */
    if (run->child) kill(run->child, number);
}

static void note_end(struct run *run) {
    struct rusage used;
    if (!run->child || wait4(run->child, &run->status, WNOHANG, &used) != run->child) return;
    run->child = 0;
    dprintf(run->worker->socket, "%d %.9f %.6f %ld\n", run->status, now() - run->began,
            in_seconds(used.ru_utime) + in_seconds(used.ru_stime), used.ru_maxrss * 1024);
}

/* The worker may be passing output on to a slow reader, which is no hang of its own. */
static bool is_output_blocked(void) {
    struct pollfd streams[] = {{STDOUT_FILENO, POLLOUT, 0}, {STDERR_FILENO, POLLOUT, 0}};
    return poll(streams, 2, 0) < 2;
}

static void follow(struct run *run, int signals) {
    for (int waited = 0; !run->replacement.kind && (run->child || run->worker->socket >= 0);) {
        bool is_alone = run->worker->socket < 0;
        struct pollfd events[] = {{is_alone ? run->outlets[0] : -1, POLLIN, 0},
                                  {is_alone ? run->outlets[1] : -1, POLLIN, 0},
                                  {signals, POLLIN, 0},
                                  {run->worker->socket, POLLIN, 0}};
        if (!poll(events, 4, run->child ? -1 : 1000) && !is_output_blocked() &&
            ++waited == LEARNING_FACTOR * run->seconds)
            take_message(run, (struct message){.kind = SILENT});
        for (int stream = 0; stream < 2; stream++)
            if (events[stream].revents) copy_output(run, stream);
        if (events[2].revents) take_signal(run, signals);
        if (events[3].revents) take_message(run, worker_receive(run->worker, 0));
        note_end(run);
    }
    /* As much as a pipe holds: a daemon that the command left may write for ever. */
    for (int stream = 0; stream < 2; stream++)
        for (int chunks = 0; chunks < 32 && run->outlets[stream] >= 0; chunks++)
            if (!copy_output(run, stream)) break;
}

static _Noreturn void become_command(const struct command *command, const int pipes[4], pid_t guard,
                                     int report) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != guard) _exit(1);
    for (int stream = 0; stream < 2 && pipes[stream] >= 0; stream++)
        dup2(pipes[stream], stream + 1);
    int error = command_exec(command);
    write_all(report, &error, sizeof error);
    _exit(127);
}

static sigset_t passed_on(void) {
    const int kept[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, SIGPIPE, SIGXFSZ};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) sigdelset(&signals, kept[i]);
    return signals;
}

struct message supervise(const struct command *command, const int pipes[4], struct worker *worker,
                         int seconds) {
    sigset_t passed = passed_on(), before;
    sigprocmask(SIG_BLOCK, &passed, &before);
    struct run run = {-1, worker, {pipes[2], pipes[3]}, .seconds = seconds, .began = now()};
    run.sentinel = worker->has_reaper ? sentinel_start() : -1;
    int signals = signalfd(-1, &passed, SFD_CLOEXEC), report[2], error = 0;
    pid_t guard = getpid();
    if (signals < 0 || pipe2(report, O_CLOEXEC) || (run.child = fork()) < 0) {
        say("warning: cannot watch the command: %s; nothing is recorded", strerror(errno));
        worker_end(worker, &(struct message){.kind = EXIT}, 0);
        command_fail(*command->words, command_exec(command));
    }
    if (!run.child) become_command(command, pipes, guard, report[1]);
    close(report[1]);
    close(pipes[0]);
    close(pipes[1]);
    if (read(report[0], &error, sizeof error) != sizeof error) error = 0;
    close(report[0]);
    dprintf(worker->socket, "%d %d\n", run.child, error);
    if (!error) {
        follow(&run, signals);
        if (!run.replacement.kind)
            exit_like(run.timed_out ? W_EXITCODE(TIMED_OUT_STATUS, 0) : run.status);
    } else {
        waitpid(run.child, NULL, 0);
    }
    sentinel_end(run.sentinel);
    close_outlet(&run, 0);
    close_outlet(&run, 1);
    close(signals);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return run.replacement;
}
