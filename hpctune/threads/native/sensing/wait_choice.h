/* Lets the program's measured progress overrule the estimator, where that would make it sleep. It
 * reads no clock or counter, so the simulator can use it too. */
#pragma once
#include "estimator.h"
#include "runtime/placement.h"
#include "wait_probe.h"

struct wait_choice {
    bool tries_full_teams; /* a try of spinning then also undoes any resizing */
    struct wait_probe probe;
    bool is_open;                       /* whether the probe decided at the last sample */
    bool has_seen_gnu;                  /* libgomp, which never yields */
    double gap;                         /* seconds since the last barrier */
    double resizing_until, fixed_until; /* while such teams count as recent; 0 before the first */
    double returning_until;             /* while moves are taken back */
    enum placement placement;
};

/* What the process's teams did since the last sample. */
struct activity {
    int barriers;
    bool is_gnu, has_moved, has_resized, has_fixed_team;
    bool is_open;             /* they have no room to spin, and their waiting can be changed */
    bool counts_new_barriers; /* so earlier rates cannot be compared */
};

/* The team that a try of spinning would have. */
static inline int wait_choice_team(const struct wait_choice *choice, const struct sample *sample) {
    return choice->tries_full_teams ? sample->ceiling : sample->threads;
}

/* Whether that team has no room to spin. */
bool wait_choice_is_crowded(const struct wait_choice *choice, const struct estimator *estimator,
                            const struct sample *sample);
void wait_choice_note(struct wait_choice *choice, const struct estimator *estimator,
                      const struct sample *sample, const struct activity *activity);

/* Whether threads spin although they have no room. */
static inline bool wait_choice_spins(const struct wait_choice *choice) {
    return choice->is_open && wait_probe_spins(&choice->probe);
}

static inline bool wait_choice_keeps_teams_full(const struct wait_choice *choice) {
    return wait_choice_spins(choice) && choice->tries_full_teams && !choice->probe.yields;
}

/* Whether threads spin because a try has shown no use in sleeping. */
static inline bool wait_choice_keeps_spinning(const struct wait_choice *choice) {
    const struct wait_probe *probe = &choice->probe;
    return choice->is_open && probe->prefers_spinning && probe->has_tried && !probe->is_probing;
}

static inline bool wait_choice_is_steady(const struct wait_choice *choice) {
    return choice->is_open && wait_probe_is_steady(&choice->probe);
}
