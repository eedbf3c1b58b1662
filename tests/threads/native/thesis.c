/* The worked examples of Emani's thesis that reproduce, and the selector. The weights are test data
 * from its table 6.1; hpctune ships none. */
#include "policies/thesis.h"

#include <math.h>

#include "check.h"

static struct expert unbounded(struct expert expert) {
    for (int i = 0; i < FEATURES; i++) expert.range.low[i] = -1e9f, expert.range.high[i] = 1e9f;
    return expert;
}

static void section_6_4_3(void) {
    const double features[] = {0.032, 0.026, 0.2, 4, 8, 16, 4.76, 2.17, 1.11, 1.65};
    struct expert first = unbounded((struct expert){
        .threads = {1.05, -1.52, 0.87, -0.62, 0.98, 0.003, 0.002, -0.013, -0.07, 0.004, -1.21},
        .environment = {-0.47, 0.35, 1.15, 0.39, 0.46, 0.29, 0.17, 0.64, 0.01, 0.002, 0.25},
    });
    struct prediction prediction = expert_predict(&first, features);
    CHECK(whole_threads(prediction.threads, 8) == 4);
    CHECK(fabs(prediction.norm - 12.57) < 0.005);
}

static void section_5_4_4(void) {
    CHECK(change_detected(20.72, 25.86, 16) == 0);
    CHECK(whole_threads(5 - change_detected(22.05, 17.76, 4), 4) == 1);
}

static struct models models;
static struct process_memory process;
static struct region_memory region;

static int threads_beside(const struct policy *policy, int workload) {
    process.models = &models, region.code = (struct code_features){20, 10, 100};
    process.environment = (struct environment){
        .workload_threads = workload,
        .processors = 16,
        .run_queue = workload + 8,
        .load_1 = workload + 8,
        .load_5 = workload + 8,
        .readings = process.environment.readings + 1,
        .knows_load = true,
        .is_contended = true,
        .spare_cpus = 16 - workload,
    };
    return policy_choose(policy, &process, &region, &(struct request){16, RESIZE_FREELY}).threads;
}

/* It always expects this workload, and asks for these threads. */
static struct expert expert_of(int workload, int threads) {
    return unbounded((struct expert){
        .threads[FEATURES] = (threads - 1) / 15.0f,
        .environment[FEATURES] = (float)(hypot(hypot(workload, 16), workload + 8) / 16),
    });
}

static void cdmapp_corrects_only_after_a_change(void) {
    models = (struct models){.expert_count = 1, .experts = {expert_of(4, 12)}};
    CHECK(threads_beside(&policy_cdmapp, 4) == 12 && threads_beside(&policy_cdmapp, 10) == 12);
    /* The norm is 30.5 instead of 20.4. */
    CHECK(threads_beside(&policy_cdmapp, 14) == 2);
    CHECK(threads_beside(&policy_cdmapp, 4) == 12);
}

static void a_team_a_little_above_the_spare_processors_gets_those(void) {
    models = (struct models){.expert_count = 1, .experts = {expert_of(4, 12)}};
    process = (struct process_memory){0}, region = (struct region_memory){0};
    CHECK(threads_beside(&policy_mixture, 2) == 12);
    CHECK(threads_beside(&policy_mixture, 5) == 11);
    CHECK(threads_beside(&policy_mixture, 9) == 7);
    CHECK(threads_beside(&policy_mixture, 10) == 12);
}

static void the_selector_follows_the_environment(void) {
    models = (struct models){.expert_count = 3,
                             .experts = {expert_of(12, 4), expert_of(2, 14), expert_of(30, 1)}};
    process = (struct process_memory){0}, region = (struct region_memory){0};
    const int workloads[] = {2, 30, 12, 2}, experts[] = {1, 2, 0, 1}, teams[] = {14, 1, 4, 14};
    for (int phase = 0; phase < 4; phase++) {
        for (int reading = 0; reading < 30; reading++) {
            int threads = threads_beside(&policy_mixture, workloads[phase]);
            if (reading < 8) continue; /* half a second */
            CHECK(region.trained.expert == experts[phase] && threads == teams[phase]);
        }
    }
}

static void a_short_region_gets_only_spare_processors(const struct policy *policy) {
    models = (struct models){.expert_count = 1, .experts = {expert_of(12, 16)}};
    process = (struct process_memory){0}, region = (struct region_memory){0};
    const double lengths[] = {1e-3, 2e-5, 1e-3};
    for (int stage = 0; stage < 3; stage++) {
        for (int call = 0; call < 10; call++) {
            struct run run = {16, threads_beside(policy, 12), lengths[stage], 1};
            policy_observe(policy, &process, &region, run);
        }
        CHECK(threads_beside(policy, 12) == (stage == 1 ? 4 : 16));
    }
}

/* The share of 20 s in which the team was the best. Each thread more or fewer costs a tenth. */
static double share_with_best(int workload, int best) {
    double total = 0, with_best = 0;
    while (total < 20) {
        int threads = threads_beside(&policy_mixture, workload);
        double seconds = 0.002 * (1 + 0.1 * abs(threads - best));
        policy_observe(&policy_mixture, &process, &region, (struct run){16, threads, seconds, 1});
        total += seconds, with_best += seconds * (threads == best);
    }
    return with_best / total;
}

static void the_fastest_expert_wins_though_another_predicts_the_load(void) {
    models = (struct models){.expert_count = 3,
                             .experts = {expert_of(15, 2), expert_of(2, 16), expert_of(4, 8)}};
    process = (struct process_memory){0}, region = (struct region_memory){0};
    CHECK(threads_beside(&policy_mixture, 16) == 2);
    CHECK(share_with_best(16, 16) > 0.9);
    CHECK(share_with_best(4, 8) > 0.9);
    /* The winner under such a load is remembered. */
    CHECK(threads_beside(&policy_mixture, 16) == 16);
    /* And it is replaced if the program changes. */
    CHECK(share_with_best(16, 2) > 0.6);
}

int main(void) {
    section_6_4_3();
    section_5_4_4();
    cdmapp_corrects_only_after_a_change();
    a_team_a_little_above_the_spare_processors_gets_those();
    a_short_region_gets_only_spare_processors(&policy_cdmapp);
    a_short_region_gets_only_spare_processors(&policy_mixture);
    the_selector_follows_the_environment();
    the_fastest_expert_wins_though_another_predicts_the_load();
}
