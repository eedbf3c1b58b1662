/* Compares a way of sizing teams with the usual one, over all regions together. Much of what a size
 * costs shows up in the next region: cold caches, threads to wake or to start again. */
#pragma once
#include <stdbool.h>

/* A region this brief, in seconds, cannot repay waking a thread that has no CPU of its own. */
static const double BRIEF = 50e-6;

struct run {
    int ceiling, threads;
    double seconds; /* of all the calls that this one stands for */
    int calls;
};

/* A region's recent calls. */
struct usual {
    double seconds, calls;
};

struct trial {
    double expected, actual; /* seconds so far */
};

static inline void trial_count(struct trial *trial, const struct usual *usual,
                               const struct run *run) {
    if (!usual || !usual->calls) return;
    trial->expected += run->calls * usual->seconds / usual->calls;
    trial->actual += run->seconds;
}

/* A clear loss ends it early, once it is more than a scheduler's time slice. */
static inline bool trial_is_over(const struct trial *trial, double seconds, double longest) {
    bool is_lost = trial->actual - trial->expected > 0.004 && trial->actual > 1.3 * trial->expected;
    return is_lost || seconds >= longest;
}
