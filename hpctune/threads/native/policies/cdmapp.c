/* Section 5.4: linear predictors of the size and of the next environment. When the second was
 * wrong, the first is corrected by as much. */
#include "thesis.h"

static const double THRESHOLD = 0.5;

double change_detected(double predicted, double observed, int processors) {
    double miss = __builtin_fabs(observed - predicted);
    return miss > THRESHOLD * processors ? miss : 0;
}

static int predict(struct process_memory *process, struct region_memory *region,
                   struct cpu_load load, const double *features) {
    struct cdmapp_process *state = &process->cdmapp;
    const struct expert *expert = &process->models->experts[0];
    int processors = load.processors;
    unsigned reading = process->environment.readings;
    if (reading != state->reading) {
        double observed = processors * environment_norm(&process->environment, load);
        double next = processors * expert_predict(expert, features).norm;
        double spare = processors - load.workload;
        bool was_predicted = state->reading && reading == state->reading + 1;
        double change = was_predicted ? change_detected(state->norm, observed, processors) : 0;
        /* A norm falls both when processors go and when a workload does, so it gives no sign. */
        double correction = spare > state->spare ? change : -change;
        *state = (struct cdmapp_process){reading, next, spare, correction};
    }
    return expert_team(expert, load, features, state->correction);
}

static struct decision choose(struct process_memory *process, struct region_memory *region,
                              int ceiling) {
    return thesis_choose(process, region, ceiling, predict);
}

const struct policy policy_cdmapp = {
    "cdmapp", .adapts_waiting = true, .follows_load = true, .needs = NEEDS_EXPERTS,
    .choose = choose,
};
