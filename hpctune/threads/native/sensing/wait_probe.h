/* Finds out whether sleeping helps under load, by trying the other way of waiting now and then.
 *
 * It usually does. But a woken thread may land on its waker's CPU, and if the program also waits
 * in loops of its own, the two then spin there for each other, a time slice at a time. */
#pragma once
#include <stdbool.h>

struct progress {
    double seconds, barriers;
    double stalled; /* seconds in samples with few barriers, or with a move */
};

struct wait_probe {
    bool yields, prefers_spinning, is_probing, has_tried;
    bool is_unhurried; /* then probes are rare, and a stall, which may be the policy's own probe,
                          hastens none */
    double settling;   /* seconds for which the probe may still wait to begin */
    struct progress baseline, probe;
    double pause;      /* seconds until the next probe */
    double rival_rate; /* barriers a second of the way that lost */
    double last_rate;  /* in the baseline's last sample, or 0 if that had few barriers */
    int losses;        /* probes in a row that changed nothing */
};

/* `has_moved`: whether a thread was moved to another CPU in that time. */
void wait_probe_note(struct wait_probe *state, double seconds, double barriers, bool has_moved);
/* A runtime that yields while it spins takes little from its neighbours. So spinning comes first
 * there and wins a tie, as sleeping does elsewhere. */
void wait_probe_set_yielding(struct wait_probe *state, bool yields);
/* For a process that seldom gains by a probe. Its first then waits, unless the program stalls. */
void wait_probe_postpone(struct wait_probe *state);
/* Ends that wait. */
void wait_probe_hasten(struct wait_probe *state);
/* Forgets what was measured, but not which way has won. */
void wait_probe_interrupt(struct wait_probe *state);

static inline bool wait_probe_spins(const struct wait_probe *state) {
    return state->prefers_spinning != state->is_probing;
}

/* Threads that spin part. Those that yield meanwhile may do best on one CPU, so they part only if
 * the program often stalls. */
bool wait_probe_parts_threads(const struct wait_probe *state);
/* Then nothing needs a sample soon. */
bool wait_probe_is_steady(const struct wait_probe *state);
