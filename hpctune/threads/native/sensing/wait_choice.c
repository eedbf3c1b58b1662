#include "wait_choice.h"

static const double LONG_GAP = 0.1, TIME_TO_RETURN = 0.5; /* seconds */
static const double RESIZING_LIFE = 1, FIXED_TEAM_LIFE = 3;

bool wait_choice_is_crowded(const struct wait_choice *choice, const struct estimator *estimator,
                            const struct sample *sample) {
    /* Spinning takes the CPUs back from a neighbour of low priority, so the load seems to go. */
    bool is_trying_spinning = choice->probe.is_probing && wait_probe_spins(&choice->probe);
    return wait_choice_team(choice, sample) > estimator->spin_capacity || is_trying_spinning;
}

static void note_teams(struct wait_choice *choice, const struct environment *environment,
                       const struct activity *activity, double now) {
    bool is_first_resized = activity->has_resized && !choice->resizing_until;
    if (activity->has_resized) choice->resizing_until = now + RESIZING_LIFE;
    if (activity->has_fixed_team) choice->fixed_until = now + FIXED_TEAM_LIFE;
    choice->has_seen_gnu |= activity->is_gnu;
    /* A thread of libomp that a smaller team leaves out would spin on for 200 ms. */
    wait_probe_set_yielding(&choice->probe, !choice->has_seen_gnu && !choice->resizing_until);
    if (!choice->tries_full_teams) return;
    /* `auto` soon shrinks a team that sleeping harms, if it may. Probes are then in no hurry. */
    if (is_first_resized) wait_probe_postpone(&choice->probe);
    /* But a light load leaves a full team most of its speed, so shrinking may do the harm. */
    bool is_resizing = now < choice->resizing_until;
    bool is_light = environment->knows_load && environment->is_load_light;
    if (is_resizing && is_light) wait_probe_hasten(&choice->probe);
    choice->probe.is_unhurried = is_resizing && !is_light && now >= choice->fixed_until;
}

/* A long gap may be a stall on a shared CPU, and a probe would then take seconds to find that. */
static enum placement placement_under_load(struct wait_choice *choice, double now, bool sleeps) {
    bool parts = wait_probe_parts_threads(&choice->probe);
    if (parts) choice->returning_until = now + TIME_TO_RETURN;
    if (parts || choice->gap >= LONG_GAP) return PLACEMENT_APART;
    bool returns = sleeps && !choice->probe.is_probing && now < choice->returning_until;
    return returns ? PLACEMENT_BACK : PLACEMENT_WATCHED;
}

void wait_choice_note(struct wait_choice *choice, const struct estimator *estimator,
                      const struct sample *sample, const struct activity *activity) {
    note_teams(choice, &estimator->environment, activity, sample->now);
    if (choice->is_open && activity->is_open && !activity->counts_new_barriers)
        wait_probe_note(&choice->probe, sample->seconds, activity->barriers, activity->has_moved);
    else
        wait_probe_interrupt(&choice->probe);
    choice->is_open = activity->is_open;
    choice->gap = activity->barriers ? 0 : choice->gap + sample->seconds;
    bool sleeps = !wait_choice_spins(choice) && sample->threads > estimator->spin_capacity;
    choice->placement =
        choice->is_open ? placement_under_load(choice, sample->now, sleeps) : PLACEMENT_IGNORED;
}
