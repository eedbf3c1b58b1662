/* Full teams while the process has its cores to itself. Under contention it starts with as many
 * threads as fit, and now and then tries more or fewer. All regions change together. */
#include "../system.h"
#include "policy.h"

static const double FIRST_TRIAL = 0.05; /* seconds in regions, as all times here */
static const double LONGEST_TRIAL = 0.15;
static const double CLEAR_WIN = 0.92;
static const double LEAST_REST = 0.4, REST_PER_LOSS = 50, MOST_REST_PER_TRIAL = 1000;
enum { SURELY_BRIEF = 8 };

static int threads_at(int level, const struct environment *environment, int ceiling) {
    int fit = threads_that_fit(environment->spare_cpus, LESSER(environment->processors, ceiling));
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

static void note_usual_time(const struct auto_process *state, struct auto_region *own,
                            const struct run *run) {
    if (own->level != state->level || own->trials != state->trials) {
        double kept = own->level == state->level ? 0.1 : 0;
        own->level = state->level, own->trials = state->trials;
        own->usual.seconds *= kept, own->usual.calls *= kept;
    }
    own->usual.seconds += run->seconds, own->usual.calls += run->calls;
}

static void judge_trial(struct auto_process *state) {
    const struct trial *trial = &state->trial;
    if (!trial_is_over(trial, state->clock - state->next_trial, LONGEST_TRIAL)) return;
    double loss = trial->actual - trial->expected;
    /* In a tie, fewer threads leave more to the neighbours. */
    bool is_won = trial->actual < (state->rival > state->level ? CLEAR_WIN : 1) * trial->expected;
    if (is_won) state->level = state->rival;
    state->losses = is_won ? 0 : LESSER(state->losses + 1, 6);
    double rest = LESSER(REST_PER_LOSS * loss, MOST_REST_PER_TRIAL * trial->expected);
    state->next_trial = state->clock + GREATER(LEAST_REST * GREATER(1, state->losses), rest);
    state->is_trying = false, state->trials++;
}

static void observe(struct process_memory *process, struct region_memory *region,
                    const struct run *run) {
    struct auto_process *state = &process->automatic;
    struct auto_region *own = &region->automatic;
    state->clock += run->seconds;
    own->brevity += run->seconds < BRIEF * run->calls ? 1 : -2;
    own->brevity = GREATER(0, LESSER(own->brevity, SURELY_BRIEF));
    if (state->is_trying) {
        trial_count(&state->trial, own->level == state->level ? &own->usual : NULL, run);
        judge_trial(state);
        return;
    }
    note_usual_time(state, own, run);
    if (state->clock >= GREATER(state->next_trial, FIRST_TRIAL)) {
        state->is_trying = find_rival(state, &process->environment, run->ceiling);
        state->next_trial = state->clock + (state->is_trying ? 0 : FIRST_TRIAL);
        state->trial = (struct trial){0};
    }
}

const struct policy policy_auto = {
    "auto",           .adapts_waiting = true, .follows_load = true, .times_every_region = true,
    .choose = choose, .observe = observe,
};
