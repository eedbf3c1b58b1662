/* The contract that every policy keeps, and what each is for, on simulated nodes. */

#include <string.h>

#include "check.h"
#include "policies/policy.h"

enum { CPUS = 32 };
static const char *const names[] = {"auto",           "default",     "static",    "online",
                                    "analytic",       "loadbalance", "check-one", "check-fewer",
                                    "check-changing", "offline",     "cdmapp",    "mixture"};

struct simulation {
    const struct policy *policy;
    struct process_memory process;
    struct region_memory region;
};

static struct models models = {.width = 128, .expert_count = 3};

static struct simulation simulation_of(const char *name) {
    return (struct simulation){strcmp(name, "guided") ? policy_named(name) : &policy_guided,
                               {.environment.processors = CPUS, .models = &models},
                               {.code = {20, 10, 100}}};
}

/* Any finite numbers pass for weights. */
static void scramble(void *weights, size_t size) {
    static const float choices[] = {0, 1e-30f, 0.3f, -0.7f, 2, 3e38f, -3e38f};
    int kinds = rand() % 2 ? 5 : 7;
    for (size_t i = 0; i < size / sizeof(float); i++)
        ((float *)weights)[i] = choices[rand() % kinds];
}

static int call(struct simulation *s, struct request request, double (*seconds_with)(int)) {
    struct decision decision = policy_choose(s->policy, &s->process, &s->region, &request);
    if (decision.is_timed)
        policy_observe(
            s->policy, &s->process, &s->region,
            (struct run){request.ceiling, decision.threads, seconds_with(decision.threads), 1});
    return decision.threads;
}

static double wild(int threads) {
    static const double choices[] = {0, 1e-9, 1e-4, 0.01, 3, 1e6};
    return choices[rand() % 6];
}

static void keeps_the_contract(const char *name) {
    struct simulation s = simulation_of(name);
    struct request request = {CPUS, RESIZE_FREELY};
    for (int step = 0; step < 200000; step++) {
        if (step % 500 == 0) request = (struct request){1 + rand() % 200, rand() % 3};
        if (step % 5000 == 0) {
            scramble(&models.network, sizeof models.network);
            scramble(models.experts, sizeof models.experts);
        }
        if (step % 170 == 0)
            s.process.environment = (struct environment){.processors = rand() % 130,
                                                         .is_contended = rand() % 2,
                                                         .knows_load = rand() % 4,
                                                         .readings = step / 170,
                                                         .spare_cpus = rand() % 400 - 200,
                                                         .share = rand() % 300};
        int threads = call(&s, request, wild);
        CHECK(threads >= 1 && threads <= request.ceiling);
        CHECK(request.permission != RESIZE_NEVER || threads == request.ceiling);
        CHECK(request.permission != RESIZE_TO_ONE || threads == 1 || threads == request.ceiling);
    }
}

static double scales(int threads) { return 0.02 / threads; }
static double best_with_8(int threads) { return 0.004 * (1.0 / threads + (threads - 1) / 64.0); }
static double fleeting_best_with_8(int threads) { return best_with_8(threads) / 400; }
static double best_with_1(int threads) { return 0.0005 * threads; }
static double best_with_20(int threads) { return threads == 20 ? 0.001 : 0.002; }

/* The size that is used most in the second half of a long run. */
static int settles_on(struct simulation *s, double (*seconds_with)(int)) {
    int used[CPUS + 1] = {0}, most = 1, steps = 40000;
    for (int step = 0; step < steps; step++)
        used[call(s, (struct request){CPUS, RESIZE_FREELY}, seconds_with)] += step >= steps / 2;
    for (int threads = 1; threads <= CPUS; threads++)
        if (used[threads] > used[most]) most = threads;
    CHECK(used[most] > 0.8 * steps / 2);
    return most;
}

static void learners_follow_the_optimum(const char *name) {
    struct simulation s = simulation_of(name);
    CHECK(settles_on(&s, best_with_8) == 8);
    CHECK(settles_on(&s, scales) == CPUS);
    CHECK(settles_on(&s, best_with_1) == 1);
    s = simulation_of(name);
    for (int step = 0; step < 100000; step++)
        call(&s, (struct request){CPUS, RESIZE_FREELY}, fleeting_best_with_8);
    CHECK(settles_on(&s, fleeting_best_with_8) == 8);
}

static void auto_resizes_only_under_contention(void) {
    struct simulation s = simulation_of("auto");
    CHECK(settles_on(&s, best_with_1) == CPUS);
    s.process.environment.is_contended = true, s.process.environment.spare_cpus = 8;
    CHECK(settles_on(&s, best_with_8) == 8);
    CHECK(settles_on(&s, scales) == CPUS);
    CHECK(settles_on(&s, best_with_8) == 8);
    s.process.environment.is_contended = false;
    CHECK(call(&s, (struct request){CPUS, RESIZE_FREELY}, best_with_8) == CPUS);
}

static void note_spare_cpus(struct simulation *s, int spare) {
    struct environment *environment = &s->process.environment;
    environment->is_contended = true, environment->spare_cpus = spare, environment->readings++;
}

static void auto_goes_below_the_spare_cpus_for_a_program_that_stops_scaling(void) {
    struct simulation s = simulation_of("auto");
    note_spare_cpus(&s, 28);
    CHECK(settles_on(&s, best_with_8) == 8);
    CHECK(settles_on(&s, best_with_1) == 1);
    CHECK(settles_on(&s, scales) >= 28);
}

static void auto_goes_down_by_halves_on_a_full_node(void) {
    struct simulation s = simulation_of("auto");
    note_spare_cpus(&s, 0);
    for (int step = 0; step < 10000; step++)
        CHECK(call(&s, (struct request){CPUS, RESIZE_FREELY}, scales) >= CPUS / 4);
    CHECK(settles_on(&s, best_with_8) == 8);
    CHECK(settles_on(&s, best_with_1) == 1);
}

static void auto_remembers_the_winner_for_each_load(void) {
    const struct request request = {CPUS, RESIZE_FREELY};
    struct simulation s = simulation_of("auto");
    note_spare_cpus(&s, 28);
    CHECK(settles_on(&s, best_with_8) == 8);
    note_spare_cpus(&s, 0);
    CHECK(settles_on(&s, scales) == CPUS);
    note_spare_cpus(&s, 28);
    CHECK(call(&s, request, best_with_8) == 8);
    note_spare_cpus(&s, 0);
    CHECK(call(&s, request, scales) == CPUS);
}

static double stalls_above_16(int threads) { return threads > 16 ? 1 : 0.01; }

static void auto_does_not_repeat_a_costly_probe_for_each_class_of_load(void) {
    struct simulation s = simulation_of("auto");
    s.region.calls = 1;
    int stalls = 0;
    for (int step = 0; step < 200; step++) {
        note_spare_cpus(&s, step / 50 % 2 ? 16 : -2);
        stalls += call(&s, (struct request){CPUS, RESIZE_FREELY}, stalls_above_16) > 16;
    }
    CHECK(stalls == 1);
}

/* The load on two CPUs seems the larger, the more threads the own team has. */
static void auto_keeps_a_winner_that_changes_the_estimate_of_the_load(void) {
    struct simulation s = simulation_of("auto");
    s.process.environment.processors = 2, s.region.calls = 1;
    int threads = 1, step = 0;
    for (int full_teams = 0; full_teams < 100; step++) {
        note_spare_cpus(&s, threads == 2 ? -2 : 1);
        threads = call(&s, (struct request){2, RESIZE_FREELY}, scales);
        full_teams += threads == 2;
    }
    CHECK(step < 110);
}

static double long_best_with_16(int threads) { return threads == 16 ? 1 : 2; }

static void auto_shrinks_long_calls_only_once_there_have_been_many(void) {
    const struct request request = {CPUS, RESIZE_FREELY};
    struct simulation s = simulation_of("auto");
    note_spare_cpus(&s, 16);
    for (int step = 0; step < 16; step++) CHECK(call(&s, request, long_best_with_16) == CPUS);
    CHECK(call(&s, request, long_best_with_16) == 16);
    s.region = (struct region_memory){0};
    CHECK(call(&s, request, long_best_with_16) == CPUS && call(&s, request, scales) == CPUS);
    CHECK(call(&s, request, scales) < CPUS);
    s.region = (struct region_memory){0}, s.process.environment.processors = 2;
    CHECK(call(&s, request, long_best_with_16) == CPUS && call(&s, request, scales) < CPUS);
}

static void auto_seldom_probes_many_long_regions(void) {
    enum { REGIONS = 12, CALLS = 1200 };
    struct region_memory regions[REGIONS] = {0};
    struct simulation s = simulation_of("auto");
    note_spare_cpus(&s, 16);
    int others = 0;
    for (int step = 0; step < CALLS; step++) {
        s.region = regions[step % REGIONS];
        int threads = call(&s, (struct request){CPUS, RESIZE_FREELY}, long_best_with_16);
        others += step >= 16 * REGIONS && threads != 16;
        regions[step % REGIONS] = s.region;
    }
    CHECK(others && others < 0.03 * CALLS);
}

static double brief(int threads) { return 20e-6 / threads; }

static void auto_keeps_brief_regions_small_while_long_ones_grow(void) {
    struct simulation s = simulation_of("auto");
    s.process.environment.is_contended = true, s.process.environment.spare_cpus = 8;
    CHECK(settles_on(&s, scales) == CPUS);
    s.region = (struct region_memory){0};
    CHECK(settles_on(&s, brief) == 8);
}

/* The network's constants alone: it says the same of every region. */
static void believe(int favourite) {
    models.network = (struct network){0};
    for (int size = 0; size < SIZES; size++)
        models.network.output[size][HIDDEN] = size == favourite ? 1 : 0.6f;
}

static struct simulation crowded(const char *name) {
    struct simulation s = simulation_of(name);
    s.process.environment = (struct environment){.processors = CPUS,
                                                 .is_contended = true,
                                                 .knows_load = true,
                                                 .readings = 1,
                                                 .spare_cpus = 20};
    return s;
}

static void auto_takes_a_prediction_at_once_and_drops_one_that_is_wrong(void) {
    const struct request request = {CPUS, RESIZE_FREELY};
    believe(3); /* a quarter of the processors */
    struct simulation s = crowded("guided");
    CHECK(call(&s, request, best_with_8) == CPUS);
    CHECK(call(&s, request, best_with_8) == 8);
    CHECK(settles_on(&s, best_with_8) == 8);
    CHECK(settles_on(&s, best_with_20) == 20);
    for (int wrong = 0; wrong < SIZE_ALL; wrong++) {
        believe(wrong);
        s = crowded("guided");
        CHECK(settles_on(&s, scales) == CPUS);
    }
    believe(SIZE_ONE);
    s = simulation_of("guided");
    CHECK(settles_on(&s, scales) == CPUS);
    believe(SIZE_ALL);
    s = crowded("guided");
    CHECK(settles_on(&s, best_with_1) == 1);
}

static void auto_with_experts_also_waits_for_many_long_calls(void) {
    const struct request request = {CPUS, RESIZE_FREELY};
    believe(SIZE_ONE);
    struct simulation s = crowded("guided");
    int full = 0;
    while (full < 100 && call(&s, request, long_best_with_16) == CPUS) full++;
    CHECK(full >= 16 && full <= 17);
}

static double fleeting_best_alone(int threads) { return 1e-7 * threads; }

static void auto_keeps_a_full_team_for_a_region_that_is_long_at_times(void) {
    const struct request request = {CPUS, RESIZE_FREELY};
    believe(SIZE_ONE);
    for (int fleeting = 1000; fleeting < 1013; fleeting++) {
        struct simulation s = simulation_of("guided");
        for (int step = 0; step < fleeting; step++) call(&s, request, fleeting_best_alone);
        CHECK(call(&s, request, scales) == 1);
        s.process.environment.samples += 2;
        for (int step = 0; step < 100000; step++) call(&s, request, fleeting_best_alone);
        CHECK(call(&s, request, scales) == CPUS);
    }
}

static void a_region_without_features_gets_auto_without_experts(const char *name) {
    believe(SIZE_ONE);
    struct simulation s = crowded(name);
    s.region.code = (struct code_features){0};
    call(&s, (struct request){CPUS, RESIZE_FREELY}, scales);
    CHECK(call(&s, (struct request){CPUS, RESIZE_FREELY}, scales) == 20);
    CHECK(settles_on(&s, scales) == CPUS);
}

static void fixed_policies_stay_fixed(void) {
    struct simulation s = simulation_of("default"), half = simulation_of("static");
    CHECK(settles_on(&s, best_with_1) == CPUS);
    CHECK(settles_on(&half, scales) == CPUS / 2);
    half.process.environment.processors = 4;
    CHECK(settles_on(&half, scales) == CPUS / 2);
}

static void shares_are_fair(void) {
    const int demands[] = {32, 1, 32, 4};
    CHECK(fair_share(32, demands, 4, 0) == 14 && fair_share(32, demands, 4, 1) == 1);
    CHECK(fair_share(32, demands, 4, 2) == 13 && fair_share(32, demands, 4, 3) == 4);
    CHECK(fair_share(2, demands, 4, 3) == 1 && fair_share(128, demands, 4, 0) == 32);
    struct simulation s = simulation_of("loadbalance");
    CHECK(settles_on(&s, scales) == CPUS);
    s.process.environment.share = 13;
    CHECK(settles_on(&s, scales) == 13);
}

int main(void) {
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) keeps_the_contract(names[i]);
    keeps_the_contract("guided");
    auto_takes_a_prediction_at_once_and_drops_one_that_is_wrong();
    auto_keeps_a_full_team_for_a_region_that_is_long_at_times();
    a_region_without_features_gets_auto_without_experts("guided");
    a_region_without_features_gets_auto_without_experts("offline");
    a_region_without_features_gets_auto_without_experts("mixture");
    learners_follow_the_optimum("online");
    learners_follow_the_optimum("analytic");
    auto_resizes_only_under_contention();
    auto_goes_below_the_spare_cpus_for_a_program_that_stops_scaling();
    auto_goes_down_by_halves_on_a_full_node();
    auto_remembers_the_winner_for_each_load();
    auto_does_not_repeat_a_costly_probe_for_each_class_of_load();
    auto_keeps_a_winner_that_changes_the_estimate_of_the_load();
    auto_shrinks_long_calls_only_once_there_have_been_many();
    auto_with_experts_also_waits_for_many_long_calls();
    auto_seldom_probes_many_long_regions();
    auto_keeps_brief_regions_small_while_long_ones_grow();
    fixed_policies_stay_fixed();
    shares_are_fair();
    CHECK(!policy_named("nonsense"));
}
