#include "totals.h"

#include "runtime/waiting.h"

void totals_add(struct summary *summary, const struct sample *sample,
                const struct estimator *estimator, const struct wait_choice *choice,
                const struct region *region, int cpus) {
    const struct environment *environment = &estimator->environment;
    bool can_switch =
        region && runtime_can_switch_waiting(region->binary->runtime, sample->threads);
    summary->slept += sample->seconds * (can_switch && waiting_is_asleep());
    summary->spun += sample->seconds * wait_choice_keeps_spinning(choice);
    summary->crowded += sample->seconds * (GREATER(sample->ceiling, waiting_all_threads()) > cpus);
    summary->over_quota += sample->seconds * estimator_is_over_quota(estimator, sample);
    if (!environment->is_contended || !environment->knows_load) return;
    summary->contended += sample->seconds;
    summary->taken += sample->seconds * GREATER(0, cpus - environment->free_cpus);
}
