/* Finds out whether sleeping helps under load, by trying the other way of waiting now and then.
 *
 * It usually does. But a woken thread may land on its waker's CPU, and if the program also waits
 * in loops of its own, the two then spin there for each other, a time slice at a time. */
#pragma once
#include <stdbool.h>

struct progress {
    double seconds, barriers;
};

struct wait_probe {
    bool prefers_spinning, is_probing;
    bool is_promising; /* the probe has kept up with the baseline, or stalled before any barrier */
    double settling;   /* seconds for which the probe may still wait to begin */
    struct progress baseline, probe;
    double pause;      /* seconds until the next probe */
    double rival_rate; /* barriers a second of the way that lost */
    double last_rate;  /* in the baseline's last sample, or 0 if that had few barriers */
    int losses;        /* probes in a row that changed nothing */
};

/* `has_moved`: whether a thread was moved to another CPU in that time. */
void wait_probe_note(struct wait_probe *state, struct progress latest, bool has_moved);
/* Forgets what was measured, but not which way has won. */
void wait_probe_interrupt(struct wait_probe *state);

static inline bool wait_probe_spins(const struct wait_probe *state) {
    return state->prefers_spinning != state->is_probing;
}

/* Threads that sleep may do best on one CPU, and once they have parted, the neighbours take that
 * CPU. So a try of spinning that is slow from its start must not move them. */
static inline bool wait_probe_parts_threads(const struct wait_probe *state) {
    return wait_probe_spins(state) && (state->prefers_spinning || state->is_promising);
}
