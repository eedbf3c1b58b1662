#include "contention.h"

#include "util.h"

static const double HARMLESS_RATE = 0.15;
/* Seconds of excess. Acting on a burst that is about to end does harm, so the usual alarm needs a
 * neighbour to stay for 70 ms. The quick one still outlasts a daemon's turn. */
static const double USUAL_ALARM = 0.025, QUICK_ALARM = 0.004, SLOWEST_ALARM = 0.2;
static const double BRIEF_CONTENTION = 0.25;
static const double START_WINDOW = 0.02, REPEAT_WINDOW = 0.05;
static const double MIN_BACKOFF = 0.04, MAX_BACKOFF = 2.56;
/* Idle time is counted in steps of 10 ms, so it is never exact. */
static const double CPU_SLACK = 0.35;

void contention_note_delay(struct contention *contention, double now, double seconds, double rate) {
    if (contention->is_contended) return;
    if (!contention->alarm) contention->alarm = USUAL_ALARM, contention->changed_at = now - seconds;
    if (!contention->excess) contention->delayed_since = now - seconds;
    contention->excess = GREATER(0, contention->excess + (rate - HARMLESS_RATE) * seconds);
    /* At the start, threads that sleep early stay on one CPU, which suits a lasting load. A load
     * that is back at once never left, so the free CPUs were misjudged: back off for longer. */
    double calm = contention->delayed_since - contention->changed_at;
    bool was_there = calm < (contention->backoff ? REPEAT_WINDOW : START_WINDOW);
    if (contention->excess < (was_there ? QUICK_ALARM : contention->alarm)) return;
    double backoff = was_there ? LESSER(2 * contention->backoff, MAX_BACKOFF) : 0;
    contention->backoff = GREATER(backoff, MIN_BACKOFF);
    contention->is_contended = true, contention->changed_at = now, contention->excess = 0;
}

void contention_note_free_cpus(struct contention *contention, double now, double free_cpus,
                               int team) {
    bool has_room = free_cpus < 0 || free_cpus >= team - CPU_SLACK;
    double lasted = now - contention->changed_at;
    if (!contention->is_contended || !has_room || lasted < contention->backoff) return;
    contention->is_contended = false, contention->changed_at = now;
    /* The next load is likely to last as long as this one, if that was seen to end. */
    double slower = LESSER(GREATER(2 * contention->alarm, USUAL_ALARM), SLOWEST_ALARM);
    bool was_brief = free_cpus >= 0 && lasted < BRIEF_CONTENTION;
    contention->alarm = was_brief ? slower : QUICK_ALARM;
}
