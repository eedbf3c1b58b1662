#include "tune.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h"
#include "process.h"
#include "supervisor.h"

/* launch/catching/native sets these for a line that it has caught. */
#define CAUGHT "HPCTUNE_CAUGHT"
#define CAUGHT_LOG "HPCTUNE_CAUGHT_LOG"
#define SPENT "HPCTUNE_SPENT"
#define START_SECONDS 3 /* for a program to set its handlers */

static const int STOPS[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};

struct tune {
    const struct arguments *arguments;
    int seconds; /* that a worker may take before its trials */
    const char *caught; /* the value of CAUGHT, or NULL */
    double began;
    struct worker worker;
    bool asks_again, has_warned;
    int signals;
    int warning; /* the signal that the command is still to get, or 0 */
    off_t input_offset;
    int spare_input; /* a copy of a pipe that the tuned run is reading, or -1 */
    struct command companion; /* without words if there is none */
};

static _Noreturn void serve(struct tune *tune, const char *attempt);

static int watch_stops(void) {
    sigset_t stops;
    sigemptyset(&stops);
    for (size_t i = 0; i < sizeof STOPS / sizeof *STOPS; i++) {
        struct sigaction action;
        if (!sigaction(STOPS[i], NULL, &action) && action.sa_handler != SIG_IGN)
            sigaddset(&stops, STOPS[i]);
    }
    sigprocmask(SIG_BLOCK, &stops, NULL);
    return signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* A here-document is a pipe whose writer has gone. */
static int copy_of_input(void) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    int size = fcntl(STDIN_FILENO, F_GETPIPE_SZ), ends[2];
    if (size < 0 || poll(&input, 1, 0) < 1 || !(input.revents & POLLHUP) || pipe2(ends, O_CLOEXEC))
        return -1;
    fcntl(ends[1], F_SETPIPE_SZ, size);
    tee(STDIN_FILENO, ends[1], INT_MAX, SPLICE_F_NONBLOCK);
    close(ends[1]);
    return ends[0];
}

static void rewind_input(const struct tune *tune) {
    if (tune->spare_input >= 0) dup2(tune->spare_input, STDIN_FILENO);
    if (tune->input_offset >= 0) lseek(STDIN_FILENO, tune->input_offset, SEEK_SET);
}

/* Not as a child, which the program would inherit. */
static void start_companion(struct tune *tune) {
    char **words = tune->companion.words, pid[20];
    if (!words) return;
    words[count_of(words) - 1] = pid;
    snprintf(pid, sizeof pid, "%d", getpid());
    pid_t child = fork();
    if (!child) {
        if (fork()) _exit(0);
        int nothing = open("/dev/null", O_RDWR);
        dup2(process_log(), STDERR_FILENO);
        dup2(nothing, STDIN_FILENO);
        dup2(nothing, STDOUT_FILENO);
        _exit(command_exec(&tune->companion));
    }
    if (child > 0) waitpid(child, NULL, 0);
    tune->companion.words = NULL;
}

/* Slurm's warning of the time limit is meant for the program, which may write a checkpoint. */
static void pass_on_later(int number) {
    pid_t guard = getpid();
    if (fork()) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sleep(START_SECONDS);
    if (getppid() == guard) kill(guard, number);
    _exit(0);
}

static void prepare_start(struct tune *tune) {
    start_companion(tune);
    rewind_input(tune);
    if (tune->warning) pass_on_later(tune->warning);
    tune->warning = 0;
}

/* As it is written, unless only a worker can shorten the program's own time limit. */
static _Noreturn void exec_untuned(struct tune *tune) {
    if (tune->asks_again) serve(tune, "untuned");
    char **words = tune->arguments->words;
    prepare_start(tune);
    int error = command_exec(&(struct command){"", words, environ});
    /* What only a shell knows: its keyword `time`, and assignments. */
    while (error == ENOENT && words[1] && (!strcmp(*words, "time") || strchr(*words, '='))) {
        if (strchr(*words, '=')) putenv(*words);
        error = command_exec(&(struct command){"", ++words, environ});
    }
    command_fail(*words, error);
}

/* Once the worker has ended. Returns if no signal has come. */
static void obey_signal(struct tune *tune) {
    struct signalfd_siginfo received;
    int warning = 0;
    while (read(tune->signals, &received, sizeof received) == sizeof received) {
        int number = (int)received.ssi_signo;
        if ((number != SIGUSR1 && number != SIGUSR2) || tune->arguments->omits_command)
            exit_like(number);
        warning = number;
    }
    if (!warning) return;
    say("warning: %s has ended the trials; running untuned, and passing that signal on",
        warning == SIGUSR1 ? "SIGUSR1" : "SIGUSR2");
    tune->warning = warning;
    tune->has_warned = true;
    exec_untuned(tune);
}

static _Noreturn void run_untuned(struct tune *tune, const char *cause) {
    const struct arguments *arguments = tune->arguments;
    if (arguments->omits_command || arguments->is_invalid || !*arguments->words) {
        say("error: %s", cause);
        _exit(1);
    }
    if (tune->has_warned)
        say("warning: %s; the program's own time limit is not shortened", cause);
    else
        say("warning: %s; running untuned", cause);
    tune->has_warned = true;
    exec_untuned(tune);
}

static _Noreturn void exec_as_told(struct tune *tune, const struct command *command) {
    static char cause[2048];
    prepare_start(tune);
    int error = command_exec(command);
    if (error != E2BIG && !strcmp(*tune->arguments->words, *command->words))
        command_fail(*command->words, error);
    snprintf(cause, sizeof cause, "cannot run %s: %s", *command->words, strerror(error));
    run_untuned(tune, cause);
}

/* Second by second, so that the time for which a job is suspended does not count. */
static struct message next_message(struct tune *tune, int seconds) {
    struct pollfd events[] = {{tune->signals, POLLIN, 0}, {tune->worker.socket, POLLIN, 0}};
    for (int waited = 0; !seconds || waited < seconds; waited++)
        if (poll(events, 2, 1000) > 0)
            return events[0].revents ? (struct message){.kind = ENDED}
                                     : worker_receive(&tune->worker, 0);
    return (struct message){.kind = SILENT};
}

static bool start_worker(struct tune *tune, const char *attempt) {
    char spent[40];
    snprintf(spent, sizeof spent, "%.3f", now() - tune->began);
    if (tune->asks_again) setenv(SPENT, spent, 1);
    if (tune->caught) setenv(CAUGHT, tune->caught, 1);
    bool has_worker = worker_start(&tune->worker, attempt, tune->arguments);
    unsetenv(SPENT);
    unsetenv(CAUGHT);
    tune->asks_again = false;
    return has_worker;
}

/* Returns the worker's next message, unless this process ends as the command does. */
static struct message run_beside(struct tune *tune, struct message message) {
    for (struct command command; message.kind == START && command_decode(&command, &message);) {
        worker_show_held(&tune->worker);
        prepare_start(tune);
        close(tune->spare_input);
        tune->spare_input = copy_of_input();
        message = supervise(&command, message.pipes, &tune->worker, tune->seconds);
        if (message.kind == ENDED) /* it could not be executed */
            message = next_message(tune, tune->seconds);
    }
    return message;
}

/* Even after bad usage: a job may have waited for days, or may not mention hpctune at all. */
static bool must_run(const struct tune *tune) {
    const struct arguments *arguments = tune->arguments;
    bool has_command = *arguments->words && !arguments->omits_command && !arguments->is_invalid;
    return tune->caught || tune->has_warned || (has_command && getenv("SLURM_JOB_ID"));
}

static _Noreturn void serve(struct tune *tune, const char *attempt) {
    struct worker *worker = &tune->worker;
    if (!start_worker(tune, attempt))
        run_untuned(tune, "hpctune has no process or file to spare for its Python");

    for (int limit = tune->seconds;;) {
        struct message message = run_beside(tune, next_message(tune, limit));
        struct command command;
        if (message.kind == REMOVE) {
            worker_note_scratch(worker, message.bytes);
            continue;
        }
        if (message.kind == ASK_AGAIN) {
            tune->asks_again = true;
            continue;
        }
        if (message.kind == BESIDE && command_decode(&tune->companion, &message)) continue;
        if (message.kind == LIVE) {
            worker_show_held(worker);
            limit = tune->seconds ? atoi(message.bytes) : 0;
            process_tell_limits(worker->socket);
            continue;
        }
        bool has_command = message.kind == EXEC && command_decode(&command, &message);
        if (has_command || message.kind == EXIT) worker_show_held(worker);
        const char *cause = worker_end(worker, &message, limit);
        obey_signal(tune);
        if (has_command) exec_as_told(tune, &command);
        if (message.kind != EXIT) run_untuned(tune, cause);
        int status = atoi(message.bytes);
        /* Only the worker, or only a trial, has got Slurm's warning. */
        if (status == 128 + SIGUSR1 || status == 128 + SIGUSR2) raise(status - 128);
        obey_signal(tune);
        if (status > 128 || (status && must_run(tune))) run_untuned(tune, "hpctune has stopped");
        size_t start = strlen(message.bytes) + 1;
        finish(status, message.bytes + start, message.size > start ? message.size - start : 0);
    }
}

void guard_tune(const struct arguments *arguments, int seconds) {
    if (getenv(CAUGHT_LOG)) process_log_to(atoi(getenv(CAUGHT_LOG)));
    unsetenv(CAUGHT_LOG);
    process_borrow();
    struct tune tune = {arguments, seconds, getenv(CAUGHT) ? strdup(getenv(CAUGHT)) : NULL, now(),
                        .signals = watch_stops(), .input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR),
                        .spare_input = -1};
    serve(&tune, "tuned");
}
