#include "wait_control.h"

#include <limits.h>

#include "runtime/barriers.h"
#include "runtime/waiting.h"

static const double FIRST_REDIRECTION_PERIOD = 0.001, LAST_REDIRECTION_PERIOD = 1;

/* Imports are bound at their first call, so they are looked at again, ever more rarely. */
static bool counts_more_barriers(struct wait_control *control, const struct region *region,
                                 double now) {
    if (now < control->redirection_due) return false;
    double period = GREATER(2 * control->redirection_period, FIRST_REDIRECTION_PERIOD);
    control->redirection_period = LESSER(period, LAST_REDIRECTION_PERIOD);
    control->redirection_due = now + control->redirection_period;
    return barriers_redirect(region->code, &region->binary->is_loaded, region->binary->runtime);
}

/* With more threads than processors, libomp yields where it would spin. That beats sleeping, unless
 * it gives the CPU to another process. */
static bool yields_to_own_threads(const struct runtime *runtime,
                                  const struct environment *environment) {
    bool has_neighbours = environment->knows_load && environment->workload_threads >= 0.5;
    return !runtime->is_gnu && waiting_all_threads() > runtime->processors && !has_neighbours;
}

static struct activity read_counts(struct wait_control *control) {
    unsigned barriers = control->barriers, moves = control->moves;
    unsigned long resized = control->resized;
    control->barriers = barriers_passed(), control->moves = placement_moves();
    control->resized = waiting_resized_teams();
    return (struct activity){
        /* Two primary threads can set the count back. */
        .barriers = GREATER(0, (int)(control->barriers - barriers)),
        .has_moved = control->moves != moves,
        .has_resized = control->resized != resized,
        .has_fixed_team = waiting_take_fixed_team(),
    };
}

int wait_control_capacity(struct wait_control *control, const struct estimator *estimator,
                          const struct sample *sample, const struct region *region) {
    struct wait_choice *choice = &control->choice;
    /* What spinning takes from a quota shows too late for a probe. */
    const struct runtime *runtime =
        region && !estimator_is_over_quota(estimator, sample) ? region->binary->runtime : NULL;
    bool must_spin = runtime && yields_to_own_threads(runtime, &estimator->environment);
    struct activity activity = read_counts(control);
    activity.is_gnu = runtime && runtime->is_gnu;
    activity.is_open = runtime && !must_spin && wait_choice_is_crowded(choice, estimator, sample) &&
                       runtime_can_switch_waiting(runtime, wait_choice_team(choice, sample));
    activity.counts_new_barriers =
        activity.is_open && counts_more_barriers(control, region, sample->now);
    wait_choice_note(choice, estimator, sample, &activity);

    waiting_keep_teams_full(wait_choice_keeps_teams_full(choice));
    placement_set(runtime && runtime->may_move_threads ? choice->placement : PLACEMENT_IGNORED);
    return wait_choice_spins(choice) || must_spin ? INT_MAX : estimator->spin_capacity;
}
