/* Full teams while the process has its cores to itself. Under contention it starts with as many
 * threads as fit, and now and then tries more or fewer.
 *
 * All regions change together, and are judged together. Much of what a size costs shows up in the
 * next region: cold caches, threads to wake or to start again. */
#include "../system.h"
#include "policy.h"

static const double FIRST_TRIAL = 0.05; /* seconds in regions, as all times here */
static const double SHORTEST_TRIAL = 0.004, LONGEST_TRIAL = 0.15;
static const double CLEAR_LOSS = 1.3, CLEAR_WIN = 0.92;
static const double LEAST_REST = 0.4, REST_PER_LOSS = 50, MOST_REST_PER_TRIAL = 1000;
/* A region this brief cannot repay waking a thread that has no CPU of its own. */
static const double BRIEF = 50e-6;
enum { SURELY_BRIEF = 8 };

static int threads_at(int level, const struct environment *environment, int ceiling) {
    int fit = LESSER((int)(environment->spare_cpus + 0.35), environment->processors);
    fit = GREATER(1, LESSER(fit, ceiling));
    return fit + (ceiling - fit) * level / (LEVELS - 1);
}

static struct decision choose(struct process_memory *process, struct region_memory *region,
                              int ceiling) {
    const struct auto_process *state = &process->automatic;
    /* A first call may be the whole run, which could not grow again, or may place its memory. */
    if (!process->environment.is_contended || !region->calls)
        return (struct decision){ceiling, false};
    int level = state->is_trying ? state->rival : state->level;
    if (region->automatic.brevity > SURELY_BRIEF / 2) level = 0;
    return (struct decision){threads_at(level, &process->environment, ceiling), true};
}

/* The nearest level with another size, above and below in turn. */
static bool find_rival(struct auto_process *state, const struct environment *environment,
                       int ceiling) {
    int threads = threads_at(state->level, environment, ceiling);
    for (int attempt = 0; attempt < 2; attempt++) {
        int step = (state->tries_more = !state->tries_more) ? 1 : -1;
        for (int level = state->level + step; level >= 0 && level < LEVELS; level += step)
            if (threads_at(level, environment, ceiling) != threads)
                return state->rival = level, true;
    }
    return false;
}

static void note_usual_time(const struct auto_process *state, struct auto_region *usual,
                            const struct run *run) {
    if (usual->level != state->level || usual->trials != state->trials) {
        double kept = usual->level == state->level ? 0.1 : 0;
        usual->level = state->level, usual->trials = state->trials;
        usual->seconds *= kept, usual->calls *= kept;
    }
    usual->seconds += run->seconds, usual->calls += run->calls;
}

static void judge_trial(struct auto_process *state) {
    double loss = state->actual - state->expected;
    bool is_lost = loss > SHORTEST_TRIAL && state->actual > CLEAR_LOSS * state->expected;
    if (!is_lost && state->clock < state->next_trial + LONGEST_TRIAL) return;
    /* In a tie, fewer threads leave more to the neighbours. */
    bool is_won = state->actual < (state->rival > state->level ? CLEAR_WIN : 1) * state->expected;
    if (is_won) state->level = state->rival;
    state->losses = is_won ? 0 : LESSER(state->losses + 1, 6);
    double rest = LESSER(REST_PER_LOSS * loss, MOST_REST_PER_TRIAL * state->expected);
    state->next_trial = state->clock + GREATER(LEAST_REST * GREATER(1, state->losses), rest);
    state->is_trying = false, state->trials++;
}

static void observe(struct process_memory *process, struct region_memory *region,
                    const struct run *run) {
    struct auto_process *state = &process->automatic;
    struct auto_region *usual = &region->automatic;
    state->clock += run->seconds;
    usual->brevity += run->seconds < BRIEF * run->calls ? 1 : -2;
    usual->brevity = GREATER(0, LESSER(usual->brevity, SURELY_BRIEF));
    if (state->is_trying) {
        if (usual->calls && usual->level == state->level) {
            state->expected += run->calls * usual->seconds / usual->calls;
            state->actual += run->seconds;
        }
        judge_trial(state);
        return;
    }
    note_usual_time(state, usual, run);
    if (state->clock >= GREATER(state->next_trial, FIRST_TRIAL)) {
        state->is_trying = find_rival(state, &process->environment, run->ceiling);
        state->next_trial = state->clock + (state->is_trying ? 0 : FIRST_TRIAL);
        state->expected = state->actual = 0;
    }
}

const struct policy policy_auto = {
    "auto",           .adapts_waiting = true, .follows_load = true, .times_every_region = true,
    .choose = choose, .observe = observe,
};
