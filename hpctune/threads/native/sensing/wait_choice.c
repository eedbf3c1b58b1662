#include "wait_choice.h"

#include <limits.h>

#include "runtime/barriers.h"
#include "runtime/placement.h"
#include "runtime/waiting.h"

static const double FIRST_REDIRECTION_PERIOD = 0.001, LAST_REDIRECTION_PERIOD = 1;
static const double LONG_GAP = 0.1, TIME_TO_RETURN = 0.5; /* seconds */
static const double RESIZING_LIFE = 1, FIXED_TEAM_LIFE = 3;

/* Imports are bound at their first call, so they are looked at again, ever more rarely. */
static bool counts_more_barriers(struct wait_choice *choice, const struct region *region,
                                 double now) {
    if (now < choice->redirection_due) return false;
    double period = GREATER(2 * choice->redirection_period, FIRST_REDIRECTION_PERIOD);
    choice->redirection_period = LESSER(period, LAST_REDIRECTION_PERIOD);
    choice->redirection_due = now + choice->redirection_period;
    return barriers_redirect(region->code, &region->binary->is_loaded, region->binary->runtime);
}

/* With more threads than processors, libomp yields where it would spin. That beats sleeping, unless
 * it gives the CPU to another process. */
static bool yields_to_own_threads(const struct runtime *runtime,
                                  const struct environment *environment) {
    bool has_neighbours = environment->knows_load && environment->workload_threads >= 0.5;
    return !runtime->is_gnu && waiting_all_threads() > runtime->processors && !has_neighbours;
}

/* `auto` soon shrinks a team that sleeping harms, if it may. Probes are then in no hurry. */
static void note_resizing(struct wait_choice *choice, double now) {
    if (!choice->tries_full_teams) return;
    unsigned long resized = waiting_resized_teams();
    if (resized && !choice->resized) wait_probe_postpone(&choice->probe);
    if (resized != choice->resized) choice->resizing_until = now + RESIZING_LIFE;
    if (waiting_take_fixed_team()) choice->fixed_until = now + FIXED_TEAM_LIFE;
    choice->resized = resized;
    choice->probe.is_resizing = now < choice->resizing_until && now >= choice->fixed_until;
}

/* A long gap may be a stall on a shared CPU, and a probe would then take seconds to find that. */
static enum placement placement_under_load(struct wait_choice *choice, double now, bool sleeps) {
    bool parts = wait_probe_parts_threads(&choice->probe);
    if (parts) choice->returning_until = now + TIME_TO_RETURN;
    if (parts || choice->gap >= LONG_GAP) return PLACEMENT_APART;
    bool returns = sleeps && !choice->probe.is_probing && now < choice->returning_until;
    return returns ? PLACEMENT_BACK : PLACEMENT_WATCHED;
}

int wait_choice_capacity(struct wait_choice *choice, const struct estimator *estimator,
                         const struct sample *sample, const struct region *region) {
    unsigned barriers = choice->barriers, moves = choice->moves;
    bool was_open = choice->is_open;
    choice->barriers = barriers_passed(), choice->moves = placement_moves();
    /* Two primary threads can set the count back. */
    int passed = GREATER(0, (int)(choice->barriers - barriers));
    /* What spinning takes from a quota shows too late for a probe. */
    const struct runtime *runtime =
        region && !estimator_is_over_quota(estimator, sample) ? region->binary->runtime : NULL;
    bool must_spin = runtime && yields_to_own_threads(runtime, &estimator->environment);
    int team = choice->tries_full_teams ? sample->ceiling : sample->threads;
    /* Spinning takes the CPUs back from a neighbour of low priority, so the load seems to go. */
    bool is_trying_spinning = choice->probe.is_probing && wait_probe_spins(&choice->probe);
    bool is_crowded = team > estimator->spin_capacity || is_trying_spinning;
    choice->is_open =
        runtime && !must_spin && is_crowded && runtime_can_switch_waiting(runtime, team);
    choice->has_seen_gnu |= runtime && runtime->is_gnu;
    /* A thread of libomp that a smaller team leaves out would spin on for 200 ms. */
    wait_probe_set_yielding(&choice->probe, !choice->has_seen_gnu && !waiting_resized_teams());
    note_resizing(choice, sample->now);
    if (!choice->is_open || counts_more_barriers(choice, region, sample->now) || !was_open)
        wait_probe_interrupt(&choice->probe);
    else
        wait_probe_note(&choice->probe, sample->seconds, passed, choice->moves != moves);

    bool spins = choice->is_open && wait_probe_spins(&choice->probe);
    choice->gap = passed ? 0 : choice->gap + sample->seconds;
    waiting_keep_teams_full(spins && choice->tries_full_teams && !choice->probe.yields);
    bool sleeps = !spins && sample->threads > estimator->spin_capacity;
    placement_set(choice->is_open && runtime->may_move_threads
                      ? placement_under_load(choice, sample->now, sleeps)
                      : PLACEMENT_IGNORED);
    return spins || must_spin ? INT_MAX : estimator->spin_capacity;
}
