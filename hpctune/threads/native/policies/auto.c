/* Full teams while the process has its cores to itself. Under contention it starts with as many
 * threads as fit, and now and then tries more or fewer. All regions change together. */
#include "policy.h"

static const double FIRST_PROBE = 0.05; /* seconds in regions, as all times here */
static const double LONGEST_PROBE = 0.15;
static const double CLEAR_WIN = 0.92;
static const double MIN_PAUSE = 0.4, PAUSE_PER_LOSS = 50, MAX_PAUSE_PER_PROBE = 1000;

static int threads_at(int level, const struct environment *environment, int ceiling) {
    int fit = threads_that_fit(environment->spare_cpus, LESSER(environment->processors, ceiling));
    return fit + (ceiling - fit) * level / (LEVELS - 1);
}

static struct decision choose(struct process_memory *process, struct region_memory *region,
                              int ceiling) {
    const struct auto_process *state = &process->automatic;
    /* The first call gets a full team: it may be the whole run, or place memory by first touch. */
    if (!process->environment.is_contended || !region->calls)
        return (struct decision){ceiling, false};
    int level = state->is_probing ? state->candidate : state->level;
    if (region_is_short(region)) level = 0;
    return (struct decision){threads_at(level, &process->environment, ceiling), true};
}

/* The nearest level with another size, above and below in turn. */
static bool find_candidate(struct auto_process *state, const struct environment *environment,
                           int ceiling) {
    int threads = threads_at(state->level, environment, ceiling);
    for (int attempt = 0; attempt < 2; attempt++) {
        int step = (state->probes_upward = !state->probes_upward) ? 1 : -1;
        for (int level = state->level + step; level >= 0 && level < LEVELS; level += step)
            if (threads_at(level, environment, ceiling) != threads)
                return state->candidate = level, true;
    }
    return false;
}

static void note_baseline(const struct auto_process *state, struct auto_region *own,
                          const struct run *run) {
    if (own->level != state->level || own->probes != state->probes) {
        double kept = own->level == state->level ? 0.1 : 0;
        own->level = state->level, own->probes = state->probes;
        own->baseline.seconds *= kept, own->baseline.calls *= kept;
    }
    own->baseline.seconds += run->seconds, own->baseline.calls += run->calls;
}

static void evaluate_probe(struct auto_process *state) {
    const struct probe *probe = &state->probe;
    if (!probe_is_over(probe, state->clock - state->next_probe, LONGEST_PROBE)) return;
    double loss = probe->actual - probe->expected;
    /* In a tie, fewer threads leave more to the neighbours. */
    bool is_won =
        probe->actual < (state->candidate > state->level ? CLEAR_WIN : 1) * probe->expected;
    if (is_won) state->level = state->candidate;
    state->losses = is_won ? 0 : LESSER(state->losses + 1, 6);
    double pause = LESSER(PAUSE_PER_LOSS * loss, MAX_PAUSE_PER_PROBE * probe->expected);
    state->next_probe = state->clock + GREATER(MIN_PAUSE * GREATER(1, state->losses), pause);
    state->is_probing = false, state->probes++;
}

static void observe(struct process_memory *process, struct region_memory *region,
                    const struct run *run) {
    struct auto_process *state = &process->automatic;
    struct auto_region *own = &region->automatic;
    state->clock += run->seconds;
    if (state->is_probing) {
        probe_add(&state->probe, own->level == state->level ? &own->baseline : NULL, run);
        evaluate_probe(state);
        return;
    }
    note_baseline(state, own, run);
    if (state->clock >= GREATER(state->next_probe, FIRST_PROBE)) {
        state->is_probing = find_candidate(state, &process->environment, run->ceiling);
        state->next_probe = state->clock + (state->is_probing ? 0 : FIRST_PROBE);
        state->probe = (struct probe){0};
    }
}

const struct policy policy_auto = {
    "auto",           .adapts_waiting = true, .follows_load = true, .times_every_region = true,
    .choose = choose, .observe = observe,
};
