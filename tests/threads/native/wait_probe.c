/* The choice between sleeping and spinning, for programs whose speed with each
 * is made up. */
#include "sensing/wait_probe.h"

#include "check.h"

static const double TICK = 0.02;

struct program {
    double sleeping, spinning; /* rounds a second */
    int burst;                 /* barriers at the end of each round */
};

/* Returns the rounds done, over those of the faster way. */
static double run(struct wait_probe *state, struct program program, double seconds) {
    double rounds = 0;
    for (double now = 0; now < seconds; now += TICK) {
        long before = (long)rounds;
        rounds += TICK * (wait_probe_spins(state) ? program.spinning : program.sleeping);
        wait_probe_note(state, TICK, program.burst * ((long)rounds - before), false);
    }
    double best = program.spinning > program.sleeping ? program.spinning : program.sleeping;
    return rounds / (seconds * best);
}

static void sleeping_that_helps_is_kept_at_little_cost(void) {
    struct wait_probe state = {0};
    CHECK(run(&state, (struct program){20000, 300, 1}, 10) > 0.97);
    CHECK(!state.prefers_spinning);
}

static void sleeping_that_harms_is_taken_back(void) {
    for (int burst = 1; burst <= 16; burst *= 2) {
        struct wait_probe state = {0};
        CHECK(run(&state, (struct program){20, 70, burst}, 60) > 0.93);
        CHECK(state.prefers_spinning);
    }
}

static void a_tie_goes_to_sleeping(void) {
    struct wait_probe state = {.prefers_spinning = true};
    run(&state, (struct program){1000, 950, 1}, 5);
    CHECK(!state.prefers_spinning);
    run(&state, (struct program){1000, 1050, 1}, 30);
    CHECK(!state.prefers_spinning);
}

static void the_choice_follows_a_change_of_phase(void) {
    struct wait_probe state = {0};
    run(&state, (struct program){100, 400, 1}, 100);
    run(&state, (struct program){5000, 100, 1}, 15);
    CHECK(!state.prefers_spinning);
}

static void one_unlucky_probe_does_not_decide(void) {
    struct wait_probe state = {0};
    while (!state.losses) run(&state, (struct program){200, 0, 1}, TICK);
    run(&state, (struct program){200, 700, 1}, 1);
    CHECK(state.prefers_spinning);
    while (state.prefers_spinning) run(&state, (struct program){3000, 700, 1}, TICK);
    run(&state, (struct program){3000, 700, 1}, 1);
    run(&state, (struct program){200, 700, 1}, 2);
    CHECK(state.prefers_spinning);
}

static void a_win_by_a_change_of_phase_is_soon_undone(void) {
    struct wait_probe state = {0};
    while (!state.is_probing) run(&state, (struct program){50, 50, 1}, TICK);
    run(&state, (struct program){20000, 300, 1}, 4);
    CHECK(!state.prefers_spinning);
}

static void a_serial_start_does_not_count_against_sleeping(void) {
    for (double start = 0.1; start < 100; start *= 3) {
        struct wait_probe state = {0};
        run(&state, (struct program){0, 0, 1}, start);
        CHECK(run(&state, (struct program){8000, 300, 1}, 3) > 0.95);
        state = (struct wait_probe){0};
        run(&state, (struct program){0, 0, 1}, start);
        CHECK(run(&state, (struct program){2000, 700, 1}, 3) > 0.85);
    }
}

static void nothing_is_tried_without_barriers(void) {
    struct wait_probe state = {0};
    for (int tick = 0; tick < 10000; tick++) {
        wait_probe_note(&state, TICK, 0, false);
        CHECK(!wait_probe_spins(&state));
    }
}

static void a_probe_ends_when_the_program_stops(void) {
    struct wait_probe state = {0};
    while (!state.is_probing) wait_probe_note(&state, TICK, 5, false);
    for (int tick = 0; tick < 25; tick++) wait_probe_note(&state, TICK, 0, false);
    CHECK(!wait_probe_spins(&state));
}

static void a_try_of_spinning_waits_until_the_threads_have_parted(void) {
    struct wait_probe state = {0};
    while (!state.is_probing) wait_probe_note(&state, TICK, 30, false);
    for (int tick = 0; tick < 7; tick++) wait_probe_note(&state, TICK, 0, false);
    wait_probe_note(&state, TICK, 2, true);
    while (state.is_probing) wait_probe_note(&state, TICK, 36, false);
    CHECK(state.prefers_spinning);
}

static void threads_part_exactly_while_they_spin(void) {
    struct wait_probe state = {0};
    for (int tick = 0; tick < 1000; tick++) {
        run(&state, (struct program){20000, 150, 1}, TICK);
        CHECK(wait_probe_parts_threads(&state) == state.is_probing);
    }
    CHECK(state.has_tried);
}

static void a_probe_that_is_interrupted_is_not_repeated_at_once(void) {
    struct wait_probe state = {0};
    while (!state.is_probing) wait_probe_note(&state, TICK, 100, false);
    wait_probe_interrupt(&state);
    for (int tick = 0; tick < 20; tick++) wait_probe_note(&state, TICK, 100, false);
    CHECK(!state.is_probing && !state.has_tried && !state.prefers_spinning);
}

static void threads_that_yield_sleep_only_for_a_clear_gain(void) {
    struct wait_probe state = {0};
    wait_probe_set_yielding(&state, true);
    run(&state, (struct program){21000, 20000, 1}, 2);
    CHECK(!state.has_tried && wait_probe_spins(&state) && !wait_probe_parts_threads(&state));
    run(&state, (struct program){21000, 20000, 1}, 10);
    CHECK(state.has_tried && state.prefers_spinning);
    run(&state, (struct program){30000, 20000, 1}, 10);
    CHECK(!state.prefers_spinning);
}

static void threads_that_yield_and_stall_soon_sleep(void) {
    struct wait_probe state = {0};
    wait_probe_set_yielding(&state, true);
    run(&state, (struct program){15000, 400, 1}, 0.5);
    CHECK(!state.prefers_spinning);
}

static void only_a_program_without_stalls_or_tries_is_steady(void) {
    struct wait_probe state = {0};
    run(&state, (struct program){20000, 150, 1}, TICK);
    CHECK(!wait_probe_is_steady(&state));
    while (state.losses < 3) {
        run(&state, (struct program){20000, 150, 1}, TICK);
        CHECK(!(state.is_probing && wait_probe_is_steady(&state)));
    }
    CHECK(wait_probe_is_steady(&state));
    wait_probe_note(&state, 4 * TICK, 10, false);
    CHECK(!wait_probe_is_steady(&state));
}

static void threads_that_keep_moving_do_not_prolong_a_try(void) {
    struct wait_probe state = {0};
    while (!state.is_probing) wait_probe_note(&state, TICK, 300, false);
    for (int tick = 0; tick < 2; tick++) wait_probe_note(&state, TICK, 3, true);
    CHECK(!wait_probe_spins(&state));
}

static void a_try_that_is_behind_ends_at_half_time_and_is_not_soon_repeated(void) {
    struct wait_probe state = {0};
    int spinning = 0;
    for (int tick = 0; tick < 60; tick++) {
        spinning += wait_probe_spins(&state);
        run(&state, (struct program){250, 200, 1}, TICK);
    }
    CHECK(spinning > 0 && spinning * TICK < 0.15);
}

int main(void) {
    a_try_that_is_behind_ends_at_half_time_and_is_not_soon_repeated();
    a_try_of_spinning_waits_until_the_threads_have_parted();
    threads_part_exactly_while_they_spin();
    a_probe_that_is_interrupted_is_not_repeated_at_once();
    threads_that_yield_sleep_only_for_a_clear_gain();
    threads_that_yield_and_stall_soon_sleep();
    only_a_program_without_stalls_or_tries_is_steady();
    threads_that_keep_moving_do_not_prolong_a_try();
    sleeping_that_helps_is_kept_at_little_cost();
    sleeping_that_harms_is_taken_back();
    a_tie_goes_to_sleeping();
    the_choice_follows_a_change_of_phase();
    one_unlucky_probe_does_not_decide();
    a_win_by_a_change_of_phase_is_soon_undone();
    a_serial_start_does_not_count_against_sleeping();
    nothing_is_tried_without_barriers();
    a_probe_ends_when_the_program_stops();
}
