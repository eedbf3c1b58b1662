/* Chapter 4: a neural network gives each size a probability, and the likeliest is taken. */
#include "thesis.h"

static int predict(struct process_memory *process, struct region_memory *region,
                   struct cpu_load load, const double *features) {
    double logits[SIZES];
    network_outputs(&process->models->network, features, logits);
    int likeliest = 0;
    for (int size = 1; size < SIZES; size++)
        if (logits[size] > logits[likeliest]) likeliest = size;
    return team_off_the_cliff(load, size_threads(load, likeliest));
}

static struct decision choose(struct process_memory *process, struct region_memory *region,
                              int ceiling) {
    return thesis_choose(process, region, ceiling, predict);
}

const struct policy policy_offline = {
    "offline", .adapts_waiting = true, .follows_load = true, .needs = NEEDS_NETWORK,
    .choose = choose,
};
