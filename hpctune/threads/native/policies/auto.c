/* Full teams while the process has its cores to itself. Under contention it starts with as many
 * threads as fit, or with half if few do, and now and then tries more or fewer. All regions change
 * together, and what has won is remembered for each class of load. */
#include <stdlib.h>

#include "policy.h"

static const double SETTLING = 0.05; /* seconds in regions, as all times here */
static const double LONGEST_PROBE = 0.15;
static const double CLEAR_WIN = 0.92;
static const double MIN_PAUSE = 0.4, PAUSE_AFTER_WIN = 1;
static const double PAUSE_PER_LOSS = 50, MAX_PAUSE_PER_PROBE = 1000;
/* The share of a pause that holds for every class of load, since the estimate wavers. */
static const double SHARED_PAUSE = 0.2;

/* The top level has all threads, and each below it half as many, down to as many as fit. A climb
 * starts at level 0, since the few that fit on a full node can make a call a hundred times as long.
 * The levels below what fits are for programs that stop scaling, so each is a share of the ceiling,
 * whatever the load. */
static const float LIMITS[] = {1, .75, .5, .375, .25, .1875, .125, .0625, .03125, 0};
enum { TOP_LEVEL = 1, FIT_LEVEL = -5, BOTTOM_LEVEL = FIT_LEVEL + 1 - (int)COUNT_OF(LIMITS) };
/* More threads than fit must sleep, which a few more do not repay. */
static const double LEAST_EXCESS = 2;

static int threads_at(int level, const struct environment *environment, int ceiling) {
    if (level == TOP_LEVEL) return ceiling;
    int fit = threads_that_fit(environment->spare_cpus, LESSER(environment->processors, ceiling));
    if (level > FIT_LEVEL) {
        int threads = LESSER(ceiling >> (TOP_LEVEL - level), environment->processors);
        return threads > LEAST_EXCESS * fit ? threads : fit;
    }
    int limit = (int)(LIMITS[FIT_LEVEL - level] * ceiling);
    return LESSER(fit, GREATER(1, limit));
}

static struct climb *current_climb(struct auto_process *state) {
    return &state->climbs[state->load_class];
}

static void begin_baseline(struct auto_process *state) {
    state->is_probing = false, state->baselines++, state->seconds = 0;
}

static void note_load(struct auto_process *state, const struct environment *environment,
                      int ceiling) {
    state->reading = environment->readings;
    struct cpu_load load = cpu_load_of(environment, ceiling);
    if (loads_are_similar(state->load, load)) return;
    /* Loads that leave the same room are one class, since the estimate depends on the own team. */
    struct cpu_load taken = {load.processors, load.processors - size_threads(load, SIZE_SPARE)};
    state->load = load, state->load_class = load_class(taken);
    begin_baseline(state);
}

/* A region with no baseline would add to the probe's cost, and nothing to its result. */
static bool is_probed(const struct auto_process *state, const struct region_memory *region) {
    return state->is_probing && baseline_is_current(&region->auto_baseline, state->baselines);
}

static struct decision choose(struct process_memory *process, struct region_memory *region,
                              int ceiling) {
    struct auto_process *state = &process->automatic;
    if (!process->environment.is_contended) state->is_probing = false;
    /* The first call gets a full team: it may be the whole run, or place memory by first touch. */
    if (!region->calls) return (struct decision){ceiling, true};
    if (!process->environment.is_contended) return (struct decision){ceiling, false};
    /* A probe changes the estimate of the load, and must not be ended by that. */
    bool has_news = state->reading != process->environment.readings && !state->is_probing;
    if (!state->baselines || has_news) note_load(state, &process->environment, ceiling);
    int level = is_probed(state, region) ? state->candidate : current_climb(state)->level;
    if (region_is_short(region)) level = LESSER(level, FIT_LEVEL);
    return (struct decision){threads_at(level, &process->environment, ceiling), true};
}

/* The nearest level with another size, in the climb's direction. */
static bool find_onward(struct auto_process *state, const struct environment *environment,
                        int ceiling) {
    const struct climb *climb = current_climb(state);
    int threads = threads_at(climb->level, environment, ceiling);
    int step = climb->is_downward ? -1 : 1;
    for (int level = climb->level + step; level >= BOTTOM_LEVEL && level <= TOP_LEVEL;
         level += step)
        if (threads_at(level, environment, ceiling) != threads)
            return state->candidate = level, true;
    return false;
}

static bool find_candidate(struct auto_process *state, const struct environment *environment,
                           int ceiling) {
    for (int attempt = 0; attempt < 2; attempt++, current_climb(state)->is_downward ^= true)
        if (find_onward(state, environment, ceiling)) return true;
    return false;
}

static int distance_from_fit(int level, const struct environment *environment, int ceiling) {
    return abs(threads_at(level, environment, ceiling) -
               threads_at(FIT_LEVEL, environment, ceiling));
}

static void evaluate_probe(struct auto_process *state, const struct environment *environment,
                           int ceiling) {
    const struct probe *probe = &state->probe;
    struct climb *climb = current_climb(state);
    if (!probe_is_over(probe, probe->actual, LONGEST_PROBE)) return;
    /* A tie goes to the size that is nearer to what fits. */
    bool is_nearer = distance_from_fit(state->candidate, environment, ceiling) <
                     distance_from_fit(climb->level, environment, ceiling);
    if (probe->actual < (is_nearer ? 1 : CLEAR_WIN) * probe->expected) {
        climb->level = state->candidate, climb->losses = 0;
        /* If only the size that has just lost is left to try, that can wait. */
        if (!find_onward(state, environment, ceiling)) climb->pause = PAUSE_AFTER_WIN;
    } else {
        double loss = probe->actual - probe->expected;
        double pause = LESSER(PAUSE_PER_LOSS * loss, MAX_PAUSE_PER_PROBE * probe->expected);
        climb->losses = LESSER(climb->losses + 1, 6), climb->is_downward ^= true;
        climb->pause = GREATER(MIN_PAUSE * climb->losses, pause);
        state->pause = SHARED_PAUSE * pause;
    }
    begin_baseline(state);
}

static void observe(struct process_memory *process, struct region_memory *region,
                    const struct run *run) {
    struct auto_process *state = &process->automatic;
    if (region->calls == 1) return;
    if (is_probed(state, region)) {
        probe_add(&state->probe, &region->auto_baseline, state->baselines, run);
        evaluate_probe(state, &process->environment, run->ceiling);
        return;
    }
    baseline_add(&region->auto_baseline, state->baselines, run);
    struct climb *climb = current_climb(state);
    state->seconds += run->seconds, climb->pause = GREATER(0, climb->pause - run->seconds);
    state->pause = GREATER(0, state->pause - run->seconds);
    if (state->is_probing || climb->pause || state->pause || state->seconds < SETTLING) return;
    state->is_probing = find_candidate(state, &process->environment, run->ceiling);
    state->probe = (struct probe){0}, state->seconds = 0;
}

const struct policy policy_auto = {
    "auto",
    .adapts_waiting = true,
    .follows_load = true,
    .times_every_region = true,
    .is_cautious = true,
    .choose = choose,
    .observe = observe,
};
