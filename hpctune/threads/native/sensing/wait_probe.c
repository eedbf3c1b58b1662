#include "wait_probe.h"

#include "util.h"

/* A rate counts once it rests on this much. Barriers come in bursts. */
static const struct progress ENOUGH = {.seconds = 0.1, .barriers = 24};
static const double BASELINE_LENGTH = 4; /* times that */
/* Threads that spin away each other's time slices pass fewer barriers a second than this. */
static const double STALLED_RATE = 1000;
static const double OFTEN = 0.08; /* of a baseline */
static const double LONGEST_SETTLING = 0.2;
static const double CLEAR_WIN = 1.1, CLEAR_LOSS = 0.7;
/* How many times slower spinning is than the last sample of sleeping. */
static const double DOUBTFUL_LAG = 1.5, HOPELESS_LAG = 4;
static const double MIN_PAUSE = 0.25, PAUSE_AFTER_WIN = 3, PAUSE_PER_LOSS = 60;
static const double POSTPONEMENT = 3;
static const double UNHURRIED_STRETCH = 4; /* a factor on the pauses after the first probe */
enum { MOST_DOUBLINGS = 5 };

static double length_of(double seconds, double barriers) {
    return LESSER(seconds / ENOUGH.seconds, barriers / ENOUGH.barriers);
}

static void add(struct progress *total, struct progress latest) {
    total->seconds += latest.seconds, total->barriers += latest.barriers;
    total->stalled += latest.stalled;
}

static bool often_stalls(const struct wait_probe *state) {
    return state->baseline.stalled > OFTEN * state->baseline.seconds;
}

static void count_loss(struct wait_probe *state) {
    state->losses = LESSER(state->losses + 1, MOST_DOUBLINGS);
}

static double least_pause(const struct wait_probe *state) {
    return MIN_PAUSE * (1 << state->losses);
}

static void note_baseline(struct wait_probe *state, struct progress latest) {
    struct progress *baseline = &state->baseline;
    add(baseline, latest);
    double length = length_of(baseline->seconds, baseline->barriers);
    double excess = GREATER(1, length / BASELINE_LENGTH);
    baseline->seconds /= excess, baseline->barriers /= excess, baseline->stalled /= excess;
    bool is_stretched = state->has_tried && state->is_unhurried && !state->prefers_spinning;
    state->pause -= latest.seconds / (is_stretched ? UNHURRIED_STRETCH : 1);
    state->last_rate = latest.barriers < ENOUGH.barriers / 4 ? 0 : latest.barriers / latest.seconds;
    /* A short probe can be wrong, and sleeping may do its harm only after a while. */
    double rate = baseline->barriers / baseline->seconds;
    bool is_behind = !state->prefers_spinning && CLEAR_WIN * rate < state->rival_rate;
    bool stalls_untried = !state->has_tried && length >= 1 && often_stalls(state);
    if ((is_behind || stalls_untried) && !state->is_unhurried) state->pause = 0;
    state->is_probing = state->pause <= 0 && length >= 1;
    state->probe = (struct progress){0};
    state->settling = LONGEST_SETTLING;
}

static void note_probe(struct wait_probe *state, struct progress latest) {
    struct progress *probe = &state->probe;
    add(probe, latest);
    double expected = probe->seconds * state->baseline.barriers / state->baseline.seconds;
    double speed = probe->barriers / expected;
    /* The mean of a baseline is too low if the program has just left a serial phase. */
    double lag =
        state->prefers_spinning ? 0 : state->last_rate * probe->seconds / (probe->barriers + 1);
    bool is_lost = lag > HOPELESS_LAG || (speed < CLEAR_LOSS && expected >= ENOUGH.barriers);
    /* A probe that is behind at half time is unlikely to win. */
    double length = length_of(probe->seconds, GREATER(expected, probe->barriers));
    if (length < (speed < 1 ? 1 : 2) && !is_lost) return;

    bool loses_ties = state->prefers_spinning == state->yields;
    bool is_won = !is_lost && speed > (loses_ties ? CLEAR_WIN : 1);
    state->rival_rate = (is_won ? expected : probe->barriers) / probe->seconds;
    if (is_won)
        state->prefers_spinning ^= true, state->baseline = *probe, state->losses = 0;
    else
        count_loss(state);
    /* What the next probe of the slower way would lose. */
    double loss = probe->seconds * (1 - (speed > 1 ? 1 / speed : speed));
    double least = least_pause(state);
    state->pause = GREATER(least, PAUSE_PER_LOSS * loss);
    /* Threads that slept may have shared a CPU all along, so spinning soon gets another chance. */
    if (!state->prefers_spinning && state->losses <= 1 && (is_won || is_lost)) state->pause = least;
    /* The program may have entered another phase during the probe. */
    if (is_won) state->pause = LESSER(state->pause, PAUSE_AFTER_WIN);
    if (is_won && lag > DOUBTFUL_LAG) state->pause = 0;
    state->is_probing = false, state->has_tried = true;
}

/* Threads that slept may share a CPU. They part at a barrier, and only then does spinning show its
 * speed. */
static bool is_settling(struct wait_probe *state, struct progress latest, bool has_moved) {
    if (!state->is_probing || state->prefers_spinning || state->settling <= 0) return false;
    state->settling = latest.barriers ? 0 : state->settling - latest.seconds;
    return has_moved || !latest.barriers;
}

void wait_probe_note(struct wait_probe *state, double seconds, double barriers, bool has_moved) {
    /* Without the move, the threads would have stalled. */
    bool is_stall = barriers < STALLED_RATE * seconds || has_moved;
    struct progress latest = {seconds, barriers, is_stall ? seconds : 0};
    if (is_settling(state, latest, has_moved)) return;
    (state->is_probing ? note_probe : note_baseline)(state, latest);
}

void wait_probe_set_yielding(struct wait_probe *state, bool yields) {
    if (yields == state->yields) return;
    *state = (struct wait_probe){.yields = yields, .prefers_spinning = yields};
    if (yields) wait_probe_postpone(state);
}

void wait_probe_postpone(struct wait_probe *state) {
    if (!state->has_tried) state->pause = POSTPONEMENT;
}

void wait_probe_hasten(struct wait_probe *state) {
    if (!state->has_tried && !state->losses) state->pause = 0;
}

void wait_probe_interrupt(struct wait_probe *state) {
    /* Or a load that wavers would start one probe after another. */
    if (state->is_probing) count_loss(state), state->pause = least_pause(state);
    state->is_probing = false;
    state->baseline = (struct progress){0};
}

bool wait_probe_parts_threads(const struct wait_probe *state) {
    return wait_probe_spins(state) && (often_stalls(state) || !state->yields);
}

bool wait_probe_is_steady(const struct wait_probe *state) {
    return !state->is_probing && state->baseline.seconds >= ENOUGH.seconds && !often_stalls(state);
}
