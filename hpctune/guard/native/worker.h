/* The Python process that does all the tuning. hpctune/guard/channel.py describes its messages. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "arguments.h"

enum kind {
    ENDED = 0, /* without a message */
    SILENT = 1,
    LIVE = 'L',
    EXEC = 'E',
    START = 'S',
    CLOSE = 'C',
    REMOVE = 'R',
    BESIDE = 'B',
    ASK_AGAIN = 'A',
    TIMED_OUT = 'T',
    EXIT = 'X',
    FAILED = 'F',
};

struct message {
    enum kind kind;
    char *bytes; /* with a NUL after them */
    size_t size;
    int pipes[4]; /* the inlets for stdout and stderr, and their outlets; or -1 */
};

struct worker {
    pid_t pid;
    int socket;
    int held; /* what it has written to stderr, or -1 */
    bool has_reaper; /* whose pid that is */
    struct scratch *scratch;
};

bool worker_start(struct worker *worker, const char *attempt, const struct arguments *arguments);
/* Waits without limit if `seconds` is 0. */
struct message worker_receive(struct worker *worker, int seconds);
/* The start of what it has written to stderr, which is not shown unless it succeeds. */
const char *worker_held(const struct worker *worker);
void worker_show_held(struct worker *worker);
/* A folder to remove once it has ended. */
void worker_note_scratch(struct worker *worker, const char *folder);
/* Returns what to tell the user if `last` was a failure. */
const char *worker_end(struct worker *worker, const struct message *last, int seconds);
