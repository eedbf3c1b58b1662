#include "contention.h"

#include "system.h"

static const double HARMLESS_RATE = 0.1;
static const double ALARM_SECONDS = 0.004; /* longer than a daemon's or a kernel thread's turn */
static const double SHORT_CALM = 0.25, LEAST_PATIENCE = 0.04, MOST_PATIENCE = 2.56;
/* Idle time is counted in steps of 10 ms, so it is never exact. */
static const double CPU_SLACK = 0.35;

void contention_note_delay(struct contention *contention, double now, double seconds, double rate) {
    if (contention->is_contended) return;
    contention->excess = GREATER(0, contention->excess + (rate - HARMLESS_RATE) * seconds);
    if (contention->excess < ALARM_SECONDS) return;
    /* If spinning failed at once, the room was an illusion; believe it less the next time. */
    bool is_relapse = contention->patience && now - contention->changed_at < SHORT_CALM;
    double patience = is_relapse ? LESSER(2 * contention->patience, MOST_PATIENCE) : LEAST_PATIENCE;
    *contention =
        (struct contention){.is_contended = true, .changed_at = now, .patience = patience};
}

void contention_note_room(struct contention *contention, double now, double free_cpus, int team) {
    bool has_room = free_cpus < 0 || free_cpus >= team - CPU_SLACK;
    if (contention->is_contended && has_room &&
        now - contention->changed_at >= contention->patience)
        contention->is_contended = false, contention->changed_at = now;
}
