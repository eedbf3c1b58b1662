/* Section 6.4: one of several experts chooses the sizes.
 *
 * The thesis follows the expert that has best predicted the environment. That says little about
 * its teams, so here it only ranks the experts. Probes then time the others against the leader,
 * and the winner is remembered for such a load. */
#include "selector.h"

/* Seconds in regions, as all times here. */
static const double SETTLING = 0.08, PROBE_LENGTH = 0.05, MIN_PAUSE = 0.4;
static const double PAUSE_PER_LOSS = 100, CLEAR_WIN = 0.95;

static int *winner(struct mixture_process *state) {
    return &state->winners[load_class(state->load)];
}

static int predict(struct process_memory *process, struct region_memory *region,
                   struct cpu_load load, const double *features) {
    struct mixture_process *state = &process->mixture;
    selector_note_reading(process, load, features);
    region->trained.expert = state->is_probing ? state->candidate
                             : *winner(state)  ? *winner(state) - 1
                                               : selector_best(process, features, 0);
    return expert_team(&process->models->experts[region->trained.expert], load, features, 0);
}

static void follow_winner(struct mixture_process *state) {
    state->is_probing = false, state->baselines++;
    state->next_probe = state->clock + SETTLING;
}

static struct decision choose(struct process_memory *process, struct region_memory *region,
                              int ceiling) {
    struct mixture_process *state = &process->mixture;
    struct trained_region *own = &region->trained;
    struct cpu_load load = cpu_load_of(&process->environment, ceiling);
    if (!thesis_predicts(&process->environment, ceiling)) {
        state->load = (struct cpu_load){0};
    } else if (!loads_are_similar(state->load, load)) {
        state->load = load, state->tried = 0, state->lost = 0;
        follow_winner(state);
    }
    /* A probe's start or end may change the expert, so predict again. */
    unsigned phase = 2 * state->baselines + state->is_probing;
    if (own->phase != phase) own->phase = phase, own->reading = 0;
    return thesis_choose(process, region, ceiling, predict);
}

/* The best ranked expert whose size for this region has not been tried in this round. */
static bool find_candidate(struct process_memory *process, const struct region_memory *region) {
    struct mixture_process *state = &process->mixture;
    struct cpu_load load = cpu_load_of(&process->environment, region->request.ceiling);
    double features[FEATURES];
    thesis_features(&region->code, &process->environment, load, features);
    int sizes[MOST_EXPERTS] = {0};
    uint32_t excluded = 0;
    for (int expert = 0; expert < process->models->expert_count; expert++) {
        int threads = expert_team(&process->models->experts[expert], load, features, 0);
        sizes[expert] = nearest_size(load, policy_permitted(&region->request, threads));
    }
    state->tried |= 1u << sizes[region->trained.expert];
    for (int expert = 0; expert < process->models->expert_count; expert++)
        excluded |= (state->tried >> sizes[expert] & 1) << expert;
    state->candidate = selector_best(process, features, excluded);
    if (state->candidate < 0) return false;
    state->tried |= 1u << sizes[state->candidate];
    return true;
}

static void evaluate_probe(struct mixture_process *state) {
    const struct probe *probe = &state->probe;
    if (!probe_is_over(probe, state->clock - state->next_probe, PROBE_LENGTH)) return;
    if (probe->actual < CLEAR_WIN * probe->expected) *winner(state) = state->candidate + 1;
    state->lost += GREATER(0, probe->actual - probe->expected);
    follow_winner(state);
}

static void observe(struct process_memory *process, struct region_memory *region,
                    const struct run *run) {
    struct mixture_process *state = &process->mixture;
    struct trained_region *own = &region->trained;
    if (!state->load.processors) return; /* the workload has gone since the call began */
    state->clock += run->seconds;
    if (state->is_probing) {
        probe_add(&state->probe, &own->baseline, state->baselines, run);
        evaluate_probe(state);
        return;
    }
    baseline_add(&own->baseline, state->baselines, run);
    if (state->clock < state->next_probe) return;
    state->probe = (struct probe){0}, state->next_probe = state->clock;
    if ((state->is_probing = find_candidate(process, region))) {
        *winner(state) = own->expert + 1;
    } else {
        state->next_probe += GREATER(MIN_PAUSE, PAUSE_PER_LOSS * state->lost);
        state->tried = 0, state->lost = 0;
    }
}

const struct policy policy_mixture = {
    "mixture",
    .adapts_waiting = true,
    .follows_load = true,
    .times_every_region = true,
    .needs = NEEDS_EXPERTS,
    .choose = choose,
    .observe = observe,
};
