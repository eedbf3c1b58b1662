/* `auto` with experts. From a region's code, the load and how long the region takes, a network
 * predicts its speed with each size.
 *
 * libgomp ends and starts threads whenever a team's size changes, unless to one thread. So the
 * regions vote on one common size, and each then takes that size or one thread. Probes of other
 * plans show where the prediction is wrong, and give a correction for later predictions. */
#include "policy.h"

/* Seconds in regions, as all times here. */
static const double SETTLING = 0.08, PREDICTION_LIFE = 0.02, PROBE_LENGTH = 0.05, LONG_CALL = 0.01;
static const double MIN_PAUSE = 0.2, PROBE_SHARE = 0.02, FIRST_BUDGET = 0.004, SURE_WIN = 0.7;
static const double CLEAR_WIN = 0.95, BREAK_EVEN = 1, SLOWEST = 0.01, MAX_CORRECTION = 8;
/* What is tried next. */
enum { TRY_NEXT_BEST, TRY_OTHER_SIDE, TRY_SPARE, TRY_SERIAL, TRY_CEILING, TRIES };

static int threads_of(const struct guided_process *state, int size) { return state->teams[size]; }

static float *corrections(struct guided_process *state) {
    return state->corrections[load_class(state->load)];
}

static double cost(struct guided_process *state, int size) {
    return state->votes[size] * (1 + corrections(state)[size]);
}

static bool prefers_serial(const struct guided_region *own, int size) {
    return own->seconds[SIZE_ONE] < SURE_WIN * own->seconds[size];
}

/* The cheapest size with a number of threads from `least` to `most`, or -1. */
static int cheapest(struct guided_process *state, int least, int most) {
    int best = -1;
    for (int size = SIZES - 1; size >= 0; size--) {
        int threads = threads_of(state, size);
        if (threads >= least && threads <= most && nearest_size(state->load, threads) == size &&
            (best < 0 || cost(state, size) < cost(state, best)))
            best = size;
    }
    return best;
}

/* Then another size must promise a clear gain, so that a bad prediction costs nothing. */
static bool is_full_and_idle(const struct guided_process *state) {
    int all = state->load.processors;
    return threads_of(state, state->plan.size) == all && threads_of(state, SIZE_SPARE) == all;
}

static struct plan with_size(struct plan plan, int size) { return plan.size = size, plan; }

static void adopt(struct guided_process *state, struct plan plan) {
    state->plan = plan, state->plans++;
    state->is_probing = state->has_serial_regions = false;
    state->next_probe = GREATER(state->next_probe, state->clock + SETTLING / 2);
}

static void vote(struct guided_process *state, const struct guided_region *own, int calls) {
    for (int size = 0; size < SIZES; size++) {
        bool is_serial = !state->plan.is_uniform && prefers_serial(own, size);
        state->votes[size] += calls * own->seconds[is_serial ? SIZE_ONE : size];
    }
}

static void predict(struct process_memory *process, struct region_memory *region) {
    struct guided_process *state = &process->guided;
    struct guided_region *own = &region->guided;
    double features[FEATURES], speeds[SIZES];
    guide_features(&region->code, state->load, own->threads, own->latest, features);
    network_outputs(&process->models->network, features, speeds);
    for (int size = 0; size < SIZES; size++)
        speeds[size] = LESSER(GREATER(speeds[size], SLOWEST), 1);
    double best = own->latest * speeds[nearest_size(state->load, own->threads)];
    for (int size = 0; size < SIZES; size++) {
        int threads = policy_permitted(&region->request, threads_of(state, size));
        own->seconds[size] = (float)(best / speeds[nearest_size(state->load, threads)]);
    }
    bool is_new = own->load_changes != state->load_changes;
    own->load_changes = state->load_changes, own->predicted_at = state->clock;
    vote(state, own, 1);
    if (state->is_probing || !(is_new || state->clock < state->began + SETTLING)) return;
    int size = cheapest(state, 1, state->load.processors);
    int current = nearest_size(state->load, threads_of(state, state->plan.size));
    if (cost(state, size) < (is_full_and_idle(state) ? SURE_WIN : CLEAR_WIN) * cost(state, current))
        adopt(state, with_size(state->plan, size));
}

static void note_load(struct guided_process *state, struct cpu_load now) {
    state->load = now;
    for (int size = 0; size < SIZES; size++) state->teams[size] = size_threads(now, size);
    if (loads_are_similar(state->first, now)) return;
    state->load_changes++, state->first = now, state->began = state->clock;
    state->next_probe = state->clock + SETTLING;
    state->longest_call = 0;
    state->losses = 0;
    for (int size = 0; size < SIZES; size++) state->votes[size] = 0;
    adopt(state, with_size(state->plan, SIZE_SPARE));
}

static struct decision choose(struct process_memory *process, struct region_memory *region,
                              int ceiling) {
    struct guided_process *state = &process->guided;
    struct guided_region *own = &region->guided;
    struct cpu_load now = cpu_load_of(&process->environment, ceiling);
    if (now.processors != state->load.processors || now.workload != state->load.workload)
        note_load(state, now);
    /* Most calls of a tiny region are not timed, so a long one shows only by the samples passed. */
    unsigned sample = process->environment.samples;
    if (state->latest && sample - state->latest_sample > 1) state->latest->can_be_long = true;
    state->latest = own, state->latest_sample = sample;
    /* The first call gets a full team: it may be the whole run, or place memory by first touch. */
    if (!own->threads) return (struct decision){ceiling, true};
    bool is_stale = !state->is_probing && state->clock > own->predicted_at + PREDICTION_LIFE;
    if (own->load_changes != state->load_changes || is_stale) predict(process, region);

    /* The mean time says little about such a region, and on an idle node there is little to gain.
     */
    if (own->can_be_long && !process->environment.is_contended)
        return (struct decision){ceiling, true};

    struct plan plan = state->is_probing ? state->candidate : state->plan;
    int threads = state->teams[plan.size];
    if (threads > 1 && prefers_serial(own, plan.size)) {
        state->has_serial_regions = true;
        if (!plan.is_uniform) threads = 1;
    }
    bool oversubscribes = plan.oversubscribes && own->least_work > SHORT_REGION;
    bool is_full =
        threads == now.processors && (oversubscribes || !process->environment.is_contended);
    return (struct decision){is_full ? ceiling : threads, true};
}

static bool find_candidate(struct guided_process *state, int kind, int ceiling) {
    int threads = threads_of(state, state->plan.size), all = state->load.processors;
    int current = nearest_size(state->load, threads);
    if (kind == TRY_CEILING) {
        state->candidate = state->plan,
        state->candidate.oversubscribes = !state->plan.oversubscribes;
        return threads == all && all < ceiling && state->budget >= 0;
    }
    if (kind == TRY_SERIAL) {
        /* With one thread, only a probe of the full team can show that this was right. */
        int size = threads > 1 ? current : nearest_size(state->load, all);
        state->candidate = with_size(state->plan, size);
        state->candidate.is_uniform = threads == 1 || !state->plan.is_uniform;
        return (threads == 1 ? all > 1 : state->has_serial_regions) && state->budget >= 0;
    }
    int fewer = cheapest(state, 1, threads - 1), more = cheapest(state, threads + 1, all);
    bool prefers_more = fewer < 0 || (more >= 0 && cost(state, more) < cost(state, fewer));
    int size = prefers_more == (kind == TRY_NEXT_BEST) ? more : fewer;
    if (kind == TRY_SPARE) size = SIZE_SPARE;
    state->candidate = with_size(state->plan, size);
    if (size < 0 || threads_of(state, size) == threads) return false;
    double ratio = cost(state, size) / cost(state, current);
    if (is_full_and_idle(state) && ratio > BREAK_EVEN) return false;
    return (ratio - 1) * GREATER(PROBE_LENGTH / 4, state->longest_call) <= state->budget;
}

static void evaluate_probe(struct guided_process *state) {
    struct probe *probe = &state->probe;
    if (!probe_is_over(probe, state->clock - state->next_probe, PROBE_LENGTH)) return;
    int current = nearest_size(state->load, threads_of(state, state->plan.size));
    int size = state->candidate.size;
    if (size != current && probe->expected > 0 && cost(state, size) > 0) {
        double residual =
            probe->actual / probe->expected * cost(state, current) / cost(state, size);
        double correction = (1 + corrections(state)[size]) * __builtin_sqrt(residual);
        corrections(state)[size] =
            (float)LESSER(GREATER(correction, 1 / MAX_CORRECTION), MAX_CORRECTION) - 1;
    }
    bool is_won = probe->actual < CLEAR_WIN * probe->expected;
    state->losses = is_won ? 0 : LESSER(state->losses + 1, 10);
    state->budget -= GREATER(0, probe->actual - probe->expected);
    state->next_probe = state->clock + MIN_PAUSE * state->losses;
    for (int each = 0; each < SIZES; each++) state->votes[each] /= 2;
    if (is_won) state->tries = 0;
    adopt(state, is_won ? state->candidate : state->plan);
}

static void observe(struct process_memory *process, struct region_memory *region,
                    const struct run *run) {
    struct guided_process *state = &process->guided;
    struct guided_region *own = &region->guided;
    state->budget += (state->clock ? 0 : FIRST_BUDGET) + PROBE_SHARE * run->seconds;
    state->clock += run->seconds;
    own->can_be_long |= run->seconds > LONG_CALL * run->calls;
    if (state->is_probing && own->threads) {
        probe_add(&state->probe, &own->baseline, state->plans, run);
        evaluate_probe(state);
        return;
    }
    if (own->threads != run->threads) own->baseline = (struct baseline){0};
    own->threads = run->threads;
    baseline_add(&own->baseline, state->plans, run);
    own->latest = own->baseline.seconds / own->baseline.calls;
    double work = own->latest * run->threads;
    if (!own->least_work || work < own->least_work) own->least_work = work;
    state->longest_call = GREATER(state->longest_call, own->latest);
    if (region->calls == 1) own->baseline = (struct baseline){0};
    if (own->load_changes == state->load_changes) vote(state, own, run->calls);
    if (state->is_probing || state->clock < state->next_probe) return;
    for (int attempt = 0; attempt < TRIES && !state->is_probing; attempt++)
        state->is_probing = find_candidate(state, (int)(state->tries++ % TRIES), run->ceiling);
    state->next_probe = state->clock + (state->is_probing ? 0 : MIN_PAUSE);
    state->probe = (struct probe){0};
}

const struct policy policy_guided = {
    "auto",
    .adapts_waiting = true,
    .follows_load = true,
    .is_cautious = true,
    .times_every_region = true,
    .needs = NEEDS_NETWORK,
    .choose = choose,
    .observe = observe,
};
