/* A probe runs with other team sizes for a while, and compares the time with the baseline. It
 * covers all regions together, since much of what a size costs shows up in the next region: cold
 * caches, and threads to wake or to start again. */
#pragma once
#include <stdbool.h>

/* A region this short, in seconds, cannot repay waking a thread that has no CPU of its own. */
static const double SHORT_REGION = 50e-6;

struct run {
    int ceiling, threads;
    double seconds; /* of all the calls that this one stands for */
    int calls;
};

/* A region's calls outside probes. A policy numbers its baselines, and begins another for all
 * regions by counting on. */
struct baseline {
    unsigned number;
    double seconds, calls;
};

static inline void baseline_add(struct baseline *baseline, unsigned number, const struct run *run) {
    if (baseline->number != number) *baseline = (struct baseline){.number = number};
    baseline->seconds += run->seconds, baseline->calls += run->calls;
}

static inline bool baseline_is_current(const struct baseline *baseline, unsigned number) {
    return baseline->number == number && baseline->calls;
}

struct probe {
    double expected, actual; /* seconds so far */
};

static inline void probe_add(struct probe *probe, const struct baseline *baseline, unsigned number,
                             const struct run *run) {
    if (!baseline_is_current(baseline, number)) return;
    probe->expected += run->calls * baseline->seconds / baseline->calls;
    probe->actual += run->seconds;
}

/* A clearly slower probe ends early, once it has lost more than a scheduler's time slice. */
static inline bool probe_is_over(const struct probe *probe, double seconds, double longest) {
    bool is_lost = probe->actual - probe->expected > 0.004 && probe->actual > 1.3 * probe->expected;
    return is_lost || seconds >= longest;
}
