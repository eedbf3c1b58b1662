#include "wait_probe.h"

#include "util.h"

/* A rate counts once it rests on this much. Barriers come in bursts. */
static const struct progress ENOUGH = {.seconds = 0.1, .barriers = 24};
static const double BASELINE_LENGTH = 4; /* times that */
static const double LONGEST_SETTLING = 0.2;
static const double CLEAR_WIN = 1.1, CLEAR_LOSS = 0.7;
/* How many times slower spinning is than the last sample of sleeping. */
static const double DOUBTFUL_LAG = 1.5, HOPELESS_LAG = 4;
static const double MIN_PAUSE = 0.25, PAUSE_AFTER_WIN = 3, PAUSE_PER_LOSS = 60;
enum { MOST_DOUBLINGS = 5, EARLY_PROBES = 1 };

static double length_of(struct progress progress) {
    return LESSER(progress.seconds / ENOUGH.seconds, progress.barriers / ENOUGH.barriers);
}

static void note_baseline(struct wait_probe *state, struct progress latest) {
    struct progress *baseline = &state->baseline;
    baseline->seconds += latest.seconds, baseline->barriers += latest.barriers;
    double excess = GREATER(1, length_of(*baseline) / BASELINE_LENGTH);
    baseline->seconds /= excess, baseline->barriers /= excess;
    state->pause -= latest.seconds;
    state->last_rate = latest.barriers < ENOUGH.barriers / 4 ? 0 : latest.barriers / latest.seconds;
    /* A short probe can be wrong, and sleeping may do its harm only after a while. */
    double rate = baseline->barriers / baseline->seconds;
    if (!state->prefers_spinning && CLEAR_WIN * rate < state->rival_rate) state->pause = 0;
    state->is_probing = state->pause <= 0 && length_of(*baseline) >= 1;
    state->probe = (struct progress){0};
    state->settling = LONGEST_SETTLING, state->is_promising = false;
}

static void note_probe(struct wait_probe *state, struct progress latest) {
    struct progress *probe = &state->probe;
    probe->seconds += latest.seconds, probe->barriers += latest.barriers;
    double expected = probe->seconds * state->baseline.barriers / state->baseline.seconds;
    double speed = probe->barriers / expected;
    double length =
        length_of((struct progress){probe->seconds, GREATER(expected, probe->barriers)});
    /* The mean of a baseline is too low if the program has just left a serial phase. */
    double lag =
        state->prefers_spinning ? 0 : state->last_rate * probe->seconds / (probe->barriers + 1);
    bool is_lost = lag > HOPELESS_LAG || (speed < CLEAR_LOSS && expected >= ENOUGH.barriers);
    state->is_promising |= speed >= CLEAR_LOSS;
    if (length < 2 && !is_lost) return;

    /* In a tie, sleeping leaves more to the neighbours. */
    bool is_won = !is_lost && speed > (state->prefers_spinning ? 1 : CLEAR_WIN);
    state->rival_rate = (is_won ? expected : probe->barriers) / probe->seconds;
    if (is_won) state->prefers_spinning ^= true, state->baseline = *probe;
    state->losses = is_won ? 0 : LESSER(state->losses + 1, MOST_DOUBLINGS);
    /* What the next probe of the slower way would lose. */
    double loss = probe->seconds * (1 - (speed > 1 ? 1 / speed : speed));
    double least = MIN_PAUSE * (1 << state->losses);
    state->pause = GREATER(least, PAUSE_PER_LOSS * loss);
    /* Threads that slept may still share a CPU, so spinning soon gets another chance. */
    if (!state->prefers_spinning && state->losses <= EARLY_PROBES) state->pause = least;
    /* The program may have entered another phase during the probe. */
    if (is_won) state->pause = LESSER(state->pause, PAUSE_AFTER_WIN);
    if (is_won && lag > DOUBTFUL_LAG) state->pause = 0;
    state->is_probing = false;
}

/* Threads that slept may share a CPU. They part at a barrier, and only then does spinning show its
 * speed. */
static bool is_settling(struct wait_probe *state, struct progress latest, bool has_moved) {
    if (!state->is_probing || state->prefers_spinning || state->settling <= 0) return false;
    state->settling = latest.barriers ? 0 : state->settling - latest.seconds;
    state->is_promising |= !latest.barriers;
    return has_moved || !latest.barriers;
}

void wait_probe_note(struct wait_probe *state, struct progress latest, bool has_moved) {
    if (is_settling(state, latest, has_moved)) return;
    (state->is_probing ? note_probe : note_baseline)(state, latest);
}

void wait_probe_interrupt(struct wait_probe *state) {
    state->is_probing = false;
    state->baseline = (struct progress){0};
}
