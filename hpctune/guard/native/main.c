/* The `hpctune` command. For a job it is the guard: Python does all the tuning in a child process,
   and only this process starts the user's command, once, whatever becomes of that child. */

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "process.h"
#include "python.h"
#include "supervisor.h"
#include "tune.h"
#include "untuned.h"

#define DEFAULT_SECONDS 60
#define STRICT_SECONDS 600 /* giving up ends such a job, and a file system may only be slow */

struct guard {
    struct arguments arguments;
    int seconds;
    char cause[2048]; /* of the first failure */
    bool has_warned;
    int exec_error; /* of a tuned command */
};

static bool is_one_of(const char *word, const char *const *names) {
    while (word && *names && strcmp(word, *names)) names++;
    return word && *names;
}

/* Someone may be typing the script, or a long command may be writing the template. */
static bool awaits_input(const struct arguments *arguments) {
    struct stat status;
    return arguments->is_sbatch || (arguments->is_render && *arguments->words &&
                                    !stat(*arguments->words, &status) && !S_ISREG(status.st_mode));
}

static int time_limit(const struct arguments *arguments) {
    if (awaits_input(arguments)) return 0;
    const char *text = getenv("HPCTUNE_TIMEOUT");
    char *end;
    long seconds = strtol(text ? text : "", &end, 10);
    if (text && *text && !*end && seconds >= 0 && seconds < 1000000) return seconds;
    return arguments->is_strict ? STRICT_SECONDS : DEFAULT_SECONDS;
}

static void warn_once(struct guard *guard) {
    if (*guard->cause && !guard->has_warned) say("warning: %s; running untuned", guard->cause);
    guard->has_warned = *guard->cause;
}

static _Noreturn void exit_as_told(struct guard *guard, struct worker *worker,
                                   const struct message *message) {
    int status = atoi(message->bytes);
    size_t skipped = strlen(message->bytes) + 1;
    if (!status) warn_once(guard);
    if (status && !guard->has_warned && !strstr(worker_held(worker), guard->cause))
        say("warning: %s", guard->cause);
    worker_show_held(worker);
    worker_end(worker, message, 0);
    if (status && guard->exec_error) status = guard->exec_error == ENOENT ? 127 : 126;
    finish(status, message->bytes + skipped, message->size > skipped ? message->size - skipped : 0);
}

/* Returns why it could not be executed, if that may be due to the tuning. */
static const char *exec_as_told(struct guard *guard, const struct command *command, bool is_tuned) {
    static char cause[2048];
    int error = command_exec(command);
    const char *written = *guard->arguments.words;
    if (!is_tuned || (error != E2BIG && written && !strcmp(written, *command->words)))
        command_fail(*command->words, error);
    snprintf(cause, sizeof cause, "cannot run %s: %s", *command->words, strerror(error));
    guard->exec_error = error;
    return cause;
}

/* Returns only if the worker has failed before the command began, with the cause. */
static const char *serve(struct guard *guard, struct worker *worker) {
    for (int seconds = guard->seconds;;) {
        struct message message = worker_receive(worker, seconds);
        struct command command;
        if (message.kind == EXIT) exit_as_told(guard, worker, &message);
        bool has_command =
            (message.kind == EXEC || message.kind == START) && command_decode(&command, &message);
        if (!has_command && message.kind != LIVE) return worker_end(worker, &message, seconds);
        warn_once(guard);
        worker_show_held(worker);
        if (message.kind == EXEC) {
            worker_end(worker, &message, 0);
            return exec_as_told(guard, &command, !*guard->cause);
        }
        if (message.kind == START) {
            supervise(&command, message.pipes, worker, guard->seconds);
        } else {
            seconds = 0; /* the user's own builds come next */
            process_tell_limits(worker->socket);
        }
    }
}

/* With no process to spare, Python takes this one over, and catches what errors it can. */
static const char *work_unguarded(char **arguments) {
    char role[100];
    snprintf(role, sizeof role, "--unguarded=%d,%d", SIGPIPE * process_was_ignoring(SIGPIPE),
             SIGXFSZ * process_was_ignoring(SIGXFSZ));
    process_restore();
    const char *cause = python_exec(role, arguments);
    process_borrow();
    return cause;
}

static _Noreturn void guard_job(char **arguments) {
    struct guard guard = {.arguments = arguments_parse(arguments)};
    guard.seconds = time_limit(&guard.arguments);
    if (guard.arguments.is_tune) guard_tune(&guard.arguments, guard.seconds);
    const char *const attempts[] = {"tuned", "unrecorded", "untuned"};
    process_borrow();
    for (size_t i = 0; i < sizeof attempts / sizeof *attempts; i++) {
        if (!strcmp(attempts[i], "unrecorded") && !guard.arguments.learns) continue;
        if (i && guard.arguments.is_sbatch) break;
        struct worker worker;
        const char *cause = "hpctune has no memory or file to spare for its Python";
        if (worker_start(&worker, attempts[i], &guard.arguments))
            cause = serve(&guard, &worker);
        else if (!i && (errno == EAGAIN || (guard.arguments.learns && !*guard.arguments.words)))
            cause = work_unguarded(arguments);
        if (!i) snprintf(guard.cause, sizeof guard.cause, "%s", cause);
        if (guard.arguments.is_strict) {
            say("error: %s (--strict)", cause);
            _exit(1);
        }
    }
    run_without_python(&guard.arguments, guard.cause, guard.has_warned);
}

int main(int count, char **words) {
    char **arguments = python_locate(words + (count > 0));
    const char *const of_jobs[] = {"run", "env", "render", "sbatch", "tune", NULL};
    if (is_one_of(*arguments, of_jobs)) guard_job(arguments);
    /* The plugin, the wrapper and the C library call these in a job, and survive their failure. */
    bool is_isolated = is_one_of(*arguments, (const char *const[]){"plugin", "export", NULL});
    if (is_isolated) process_widen_limits();
    say("error: %s", python_exec(is_isolated ? "--unguarded=0" : NULL, arguments));
    return 1;
}
