#include "estimator.h"

#include <limits.h>

#include "util.h"

static const double CLEAR_DELAY = 0.25;

void estimator_note_limits(struct estimator *estimator, int processors, double quota) {
    int quota_cpus = (int)(LESSER(quota, processors) + 0.99);
    estimator->quota = quota;
    estimator->environment.processors = quota_cpus ? quota_cpus : processors;
}

void estimator_note_sample(struct estimator *estimator, const struct sample *sample) {
    struct environment *environment = &estimator->environment;
    bool was_contended = estimator->full_team.is_contended;
    environment->samples += sample->seconds > SAMPLE_PERIOD / 2;
    contention_note_delay(&estimator->full_team, sample->now, sample->seconds, sample->delay);
    if (estimator->full_team.is_contended && !was_contended) {
        /* Teams shrink only after a second delayed sample, or once the load has been read. */
        environment->spare_cpus = sample->ceiling;
        estimator->load.time = estimator->load_due = 0;
        environment->knows_load = false;
    } else if (was_contended && !environment->knows_load && sample->delay > CLEAR_DELAY) {
        environment->spare_cpus = sample->running;
    }

    bool is_spinning_reduced =
        environment->is_contended && sample->threads <= estimator->spin_capacity;
    if (is_spinning_reduced && estimator->was_spinning_reduced)
        contention_note_delay(&estimator->reduced_team, sample->now, sample->seconds,
                              sample->delay);
    estimator->was_spinning_reduced = is_spinning_reduced;
}

void estimator_note_load(struct estimator *estimator, const struct sample *sample,
                         struct load_reading reading, double waiting, int cpus) {
    struct environment *environment = &estimator->environment;
    struct load_reading before = estimator->load;
    estimator->load = reading;
    if (!before.time) return;
    environment->knows_load = reading.cpus && reading.cpus == cpus;
    if (environment->knows_load) load_estimate(environment, &before, &reading, waiting);
    if (sample->ceiling <= environment->processors)
        contention_note_free_cpus(&estimator->full_team, sample->now,
                                  environment->knows_load ? environment->free_cpus : -1,
                                  sample->ceiling);
    contention_note_free_cpus(&estimator->reduced_team, sample->now, -1, sample->threads);
}

bool estimator_is_over_quota(const struct estimator *estimator, const struct sample *sample) {
    return estimator->quota && sample->ceiling > estimator->quota + 0.01;
}

void estimator_update(struct estimator *estimator, const struct sample *sample) {
    struct environment *environment = &estimator->environment;
    bool is_over_quota = estimator_is_over_quota(estimator, sample);
    environment->is_contended = estimator->full_team.is_contended || is_over_quota;
    if (is_over_quota && !estimator->full_team.is_contended)
        environment->spare_cpus = estimator->quota;

    bool has_room =
        environment->knows_load && !estimator->reduced_team.is_contended && !is_over_quota;
    estimator->spin_capacity = !environment->is_contended ? INT_MAX
                               : has_room
                                   ? threads_that_fit(environment->spare_cpus, sample->ceiling - 1)
                                   : 0;
}
