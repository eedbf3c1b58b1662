/* `auto` with experts. From a region's code, the load and how long the region takes, a network
 * predicts its speed with each size.
 *
 * libgomp ends and starts threads whenever a team's size changes, unless to one thread. So the
 * regions vote on one common size, and each then takes that or runs alone. Trials of other plans
 * show where the prediction is wrong, and that doubt is kept for the next time. */
#include "../system.h"
#include "policy.h"

/* Seconds in regions, as all times here. */
static const double SETTLING = 0.08, PREDICTION_LIFE = 0.02, TRIAL = 0.05, LONG_CALL = 0.01;
static const double LEAST_REST = 0.2, FOR_TRIALS = 0.02, FIRST_CREDIT = 0.004, SURE_WIN = 0.7;
static const double CLEAR_WIN = 0.95, PLAUSIBLE = 1, SLOWEST = 0.01, MOST_DOUBT = 8;
/* What is tried next. */
enum { TRY_NEXT_BEST, TRY_OTHER_SIDE, TRY_SPARE, TRY_LONERS, TRY_CEILING, TRIES };

static int threads_of(const struct guided_process *state, int size) { return state->teams[size]; }

static float *doubts(struct guided_process *state) {
    double load = state->situation.workload / state->situation.processors;
    return state->doubts[load < 0.05 ? 0 : load < 0.6 ? 1 : load < 0.95 ? 2 : 3];
}

static double cost(struct guided_process *state, int size) {
    return state->votes[size] * (1 + doubts(state)[size]);
}

static bool is_alone(const struct guided_region *own, int size) {
    return own->seconds[SIZE_ONE] < SURE_WIN * own->seconds[size];
}

/* The cheapest size with a number of threads from `least` to `most`, or -1. */
static int cheapest(struct guided_process *state, int least, int most) {
    int best = -1;
    for (int size = SIZES - 1; size >= 0; size--) {
        int threads = threads_of(state, size);
        if (threads >= least && threads <= most &&
            situation_size(state->situation, threads) == size &&
            (best < 0 || cost(state, size) < cost(state, best)))
            best = size;
    }
    return best;
}

/* A full team that has its cores to itself must lose nothing to a doubtful guess. */
static bool is_at_ease(const struct guided_process *state) {
    int all = state->situation.processors;
    return threads_of(state, state->plan.size) == all && threads_of(state, SIZE_SPARE) == all;
}

static struct plan with_size(struct plan plan, int size) { return plan.size = size, plan; }

static void adopt(struct guided_process *state, struct plan plan) {
    state->plan = plan, state->plans++;
    state->is_trying = state->has_loners = false;
    state->next_trial = GREATER(state->next_trial, state->clock + SETTLING / 2);
}

static void vote(struct guided_process *state, const struct guided_region *own, int calls) {
    for (int size = 0; size < SIZES; size++) {
        bool alone = !state->plan.keeps_together && is_alone(own, size);
        state->votes[size] += calls * own->seconds[alone ? SIZE_ONE : size];
    }
}

static void predict(struct process_memory *process, struct region_memory *region) {
    struct guided_process *state = &process->guided;
    struct guided_region *own = &region->guided;
    double features[FEATURES], speeds[SIZES];
    guide_features(&region->code, state->situation, own->threads, own->latest, features);
    network_outputs(&process->models->network, features, speeds);
    for (int size = 0; size < SIZES; size++)
        speeds[size] = LESSER(GREATER(speeds[size], SLOWEST), 1);
    double best = own->latest * speeds[situation_size(state->situation, own->threads)];
    for (int size = 0; size < SIZES; size++) {
        int threads = policy_permitted(&region->request, threads_of(state, size));
        own->seconds[size] = (float)(best / speeds[situation_size(state->situation, threads)]);
    }
    bool is_new = own->situations != state->situations;
    own->situations = state->situations, own->predicted_at = state->clock;
    vote(state, own, 1);
    if (state->is_trying || !(is_new || state->clock < state->began + SETTLING)) return;
    int size = cheapest(state, 1, state->situation.processors);
    int current = situation_size(state->situation, threads_of(state, state->plan.size));
    if (cost(state, size) < (is_at_ease(state) ? SURE_WIN : CLEAR_WIN) * cost(state, current))
        adopt(state, with_size(state->plan, size));
}

/* The estimate of a workload is rough once threads share CPUs, and depends on the own team. */
static bool is_like(struct situation first, struct situation second) {
    int fit = situation_threads(first, SIZE_SPARE), now = situation_threads(second, SIZE_SPARE);
    double ratio = (first.processors + first.workload) / (second.processors + second.workload);
    return first.processors == second.processors && ratio < 1.6 && ratio > 1 / 1.6 &&
           10 * __builtin_abs(fit - now) < first.processors &&
           (fit == first.processors) == (now == first.processors);
}

static void note_situation(struct guided_process *state, struct situation now) {
    state->situation = now;
    for (int size = 0; size < SIZES; size++) state->teams[size] = situation_threads(now, size);
    if (is_like(state->first, now)) return;
    state->situations++, state->first = now, state->began = state->clock;
    state->next_trial = state->clock + SETTLING;
    state->longest_call = 0;
    state->losses = 0;
    for (int size = 0; size < SIZES; size++) state->votes[size] = 0;
    adopt(state, with_size(state->plan, SIZE_SPARE));
}

static struct decision choose(struct process_memory *process, struct region_memory *region,
                              int ceiling) {
    struct guided_process *state = &process->guided;
    struct guided_region *own = &region->guided;
    struct situation now = situation_of(&process->environment, ceiling);
    if (now.processors != state->situation.processors || now.workload != state->situation.workload)
        note_situation(state, now);
    /* Most fleeting calls are not timed, so a long one among them shows only by the ticks. */
    unsigned tick = process->environment.ticks;
    if (state->latest && tick - state->latest_tick > 1) state->latest->can_be_long = true;
    state->latest = own, state->latest_tick = tick;
    /* A first call may be the whole run, which could not grow again, or may place its memory. */
    if (!own->threads) return (struct decision){ceiling, true};
    bool is_stale = !state->is_trying && state->clock > own->predicted_at + PREDICTION_LIFE;
    if (own->situations != state->situations || is_stale) predict(process, region);

    /* Its mean says little of such a call, and on an idle node there is little to gain. */
    if (own->can_be_long && !process->environment.is_contended)
        return (struct decision){ceiling, true};

    struct plan plan = state->is_trying ? state->rival : state->plan;
    int threads = state->teams[plan.size];
    if (threads > 1 && is_alone(own, plan.size)) {
        state->has_loners = true;
        if (!plan.keeps_together) threads = 1;
    }
    bool overfills = plan.overfills && own->least_work > BRIEF;
    bool is_full = threads == now.processors && (overfills || !process->environment.is_contended);
    return (struct decision){is_full ? ceiling : threads, true};
}

static bool find_rival(struct guided_process *state, int kind, int ceiling) {
    int threads = threads_of(state, state->plan.size), all = state->situation.processors;
    int current = situation_size(state->situation, threads);
    if (kind == TRY_CEILING) {
        state->rival = state->plan, state->rival.overfills = !state->plan.overfills;
        return threads == all && all < ceiling && state->credit >= 0;
    }
    if (kind == TRY_LONERS) {
        /* A team of one cannot tell whether its regions were right to want that. */
        int size = threads > 1 ? current : situation_size(state->situation, all);
        state->rival = with_size(state->plan, size);
        state->rival.keeps_together = threads == 1 || !state->plan.keeps_together;
        return (threads == 1 ? all > 1 : state->has_loners) && state->credit >= 0;
    }
    int fewer = cheapest(state, 1, threads - 1), more = cheapest(state, threads + 1, all);
    bool prefers_more = fewer < 0 || (more >= 0 && cost(state, more) < cost(state, fewer));
    int size = prefers_more == (kind == TRY_NEXT_BEST) ? more : fewer;
    if (kind == TRY_SPARE) size = SIZE_SPARE;
    state->rival = with_size(state->plan, size);
    if (size < 0 || threads_of(state, size) == threads) return false;
    double ratio = cost(state, size) / cost(state, current);
    if (is_at_ease(state) && ratio > PLAUSIBLE) return false;
    return (ratio - 1) * GREATER(TRIAL / 4, state->longest_call) <= state->credit;
}

static void judge_trial(struct guided_process *state) {
    struct trial *trial = &state->trial;
    if (!trial_is_over(trial, state->clock - state->next_trial, TRIAL)) return;
    int current = situation_size(state->situation, threads_of(state, state->plan.size));
    int size = state->rival.size;
    if (size != current && trial->expected > 0 && cost(state, size) > 0) {
        double surprise =
            trial->actual / trial->expected * cost(state, current) / cost(state, size);
        double doubt = (1 + doubts(state)[size]) * __builtin_sqrt(surprise);
        doubts(state)[size] = (float)LESSER(GREATER(doubt, 1 / MOST_DOUBT), MOST_DOUBT) - 1;
    }
    bool is_won = trial->actual < CLEAR_WIN * trial->expected;
    state->losses = is_won ? 0 : LESSER(state->losses + 1, 10);
    state->credit -= GREATER(0, trial->actual - trial->expected);
    state->next_trial = state->clock + LEAST_REST * state->losses;
    for (int each = 0; each < SIZES; each++) state->votes[each] /= 2;
    if (is_won) state->tries = 0;
    adopt(state, is_won ? state->rival : state->plan);
}

static void observe(struct process_memory *process, struct region_memory *region,
                    const struct run *run) {
    struct guided_process *state = &process->guided;
    struct guided_region *own = &region->guided;
    state->credit += (state->clock ? 0 : FIRST_CREDIT) + FOR_TRIALS * run->seconds;
    state->clock += run->seconds;
    own->can_be_long |= run->seconds > LONG_CALL * run->calls;
    if (state->is_trying && own->threads) {
        trial_count(&state->trial, own->plans == state->plans ? &own->usual : NULL, run);
        judge_trial(state);
        return;
    }
    if (own->plans != state->plans || own->threads != run->threads) own->usual = (struct usual){0};
    own->plans = state->plans, own->threads = run->threads;
    own->usual.seconds += run->seconds, own->usual.calls += run->calls;
    own->latest = own->usual.seconds / own->usual.calls;
    double work = own->latest * run->threads;
    if (!own->least_work || work < own->least_work) own->least_work = work;
    state->longest_call = GREATER(state->longest_call, own->latest);
    if (region->calls == 1) own->usual = (struct usual){0};
    if (own->situations == state->situations) vote(state, own, run->calls);
    if (state->is_trying || state->clock < state->next_trial) return;
    for (int attempt = 0; attempt < TRIES && !state->is_trying; attempt++)
        state->is_trying = find_rival(state, (int)(state->tries++ % TRIES), run->ceiling);
    state->next_trial = state->clock + (state->is_trying ? 0 : LEAST_REST);
    state->trial = (struct trial){0};
}

const struct policy policy_guided = {
    "auto",
    .adapts_waiting = true,
    .follows_load = true,
    .times_every_region = true,
    .needs = NEEDS_NETWORK,
    .choose = choose,
    .observe = observe,
};
