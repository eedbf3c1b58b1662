#include "senses.h"

#include <limits.h>

#include "system.h"

static const double CLEAR_DELAY = 0.25;

void senses_note_limits(struct senses *senses, int processors, double quota) {
    int paid_for = (int)(LESSER(quota, processors) + 0.99);
    senses->quota = quota;
    senses->environment.processors = paid_for ? paid_for : processors;
}

void senses_note_tick(struct senses *senses, const struct tick *tick) {
    struct environment *environment = &senses->environment;
    bool was_contended = senses->whole.is_contended;
    environment->ticks += tick->seconds > TICK / 2;
    contention_note_delay(&senses->whole, tick->now, tick->seconds, tick->delay);
    if (senses->whole.is_contended && !was_contended) {
        /* No team shrinks for one alarm. A second is enough, until the load has been read. */
        environment->spare_cpus = tick->ceiling;
        senses->load.time = senses->load_due = 0;
        environment->knows_load = false;
    } else if (was_contended && !environment->knows_load && tick->delay > CLEAR_DELAY) {
        environment->spare_cpus = tick->running;
    }

    bool is_spinning_shrunken = environment->is_contended && tick->threads <= senses->room_to_spin;
    if (is_spinning_shrunken && senses->was_spinning_shrunken)
        contention_note_delay(&senses->shrunken, tick->now, tick->seconds, tick->delay);
    senses->was_spinning_shrunken = is_spinning_shrunken;
}

void senses_note_load(struct senses *senses, const struct tick *tick, struct load_reading reading,
                      double waiting, int cpus) {
    struct environment *environment = &senses->environment;
    struct load_reading before = senses->load;
    senses->load = reading;
    if (!before.time) return;
    environment->knows_load = reading.cpus && reading.cpus == cpus;
    if (environment->knows_load) load_estimate(environment, &before, &reading, waiting);
    if (tick->ceiling <= environment->processors)
        contention_note_room(&senses->whole, tick->now,
                             environment->knows_load ? environment->free_cpus : -1, tick->ceiling);
    contention_note_room(&senses->shrunken, tick->now, -1, tick->threads);
}

void senses_conclude(struct senses *senses, const struct tick *tick) {
    struct environment *environment = &senses->environment;
    /* Spinning would use up a quota, though no thread may seem to wait. */
    bool is_over_quota = senses->quota && tick->ceiling > senses->quota + 0.01;
    environment->is_contended = senses->whole.is_contended || is_over_quota;
    if (is_over_quota && !senses->whole.is_contended) environment->spare_cpus = senses->quota;

    bool has_room = environment->knows_load && !senses->shrunken.is_contended && !is_over_quota;
    senses->room_to_spin = !environment->is_contended ? INT_MAX
                           : has_room ? threads_that_fit(environment->spare_cpus, tick->ceiling - 1)
                                      : 0;
}
