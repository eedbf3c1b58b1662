/* One run of a region: decides the size of its team, and tells the policy how that went. */
#pragma once
#include "regions.h"

/* Why a team keeps its size whatever is permitted. */
enum fixed_by {
    FIXED_BY_NOTHING,
    FIXED_BY_CLAUSE,
    FIXED_BY_NESTING,
    FIXED_BY_OLD_ABI,
    FIXED_BY_RUNTIME
};

struct team {
    struct region *region;
    int clause;      /* num_threads, or 0 */
    bool has_no_end; /* team_end will not be called */

    /* Set by team_begin. */
    int ceiling; /* what the program would have had */
    int threads;
    enum fixed_by fixed_by;
    int expert;   /* under the mixture */
    double began; /* if it is timed */
    const struct policy *policy;
    bool is_counted, is_serialised;
    struct region *serialised_before;
    struct recorded_region *recorded;
};

/* True if the runtime must be asked for `threads`, instead of what the program asked. */
bool team_begin(struct team *team);
void team_end(const struct team *team);
