/* When waiting is probed and threads part, for made-up teams of two beside a neighbour. */
#include <limits.h>

#include "check.h"
#include "runtime/placement.h"
#include "runtime/waiting.h"
#include "sensing/wait_control.h"

static const double TICK = 0.02;
static unsigned barriers;
static enum placement placement;

unsigned barriers_passed(void) { return barriers; }
bool barriers_redirect(const void *code, const atomic_bool *is_loaded,
                       const struct runtime *runtime) {
    return false;
}
unsigned placement_moves(void) { return 0; }
void placement_set(enum placement wanted) { placement = wanted; }
bool runtime_can_switch_waiting(const struct runtime *runtime, int team) { return true; }
void runtimes_set_spinning(bool may_spin) {}
bool estimator_is_over_quota(const struct estimator *estimator, const struct sample *sample) {
    return false;
}

static struct runtime runtime = {.is_gnu = true, .may_move_threads = true, .processors = 2};
static struct binary binary = {.runtime = &runtime};
static struct region region = {.binary = &binary};
static struct wait_control control;
static struct wait_choice *const choice = &control.choice;

static struct estimator estimator;
static struct sample sample;

static void begin_process(void) {
    waiting_forked();
    sample = (struct sample){.seconds = TICK, .ceiling = 2, .threads = 2};
    control = (struct wait_control){.choice.tries_full_teams = true};
    estimator = (struct estimator){.spin_capacity = 1};
}

/* Returns whether the threads spin from now on. */
static bool tick(int new_barriers) {
    barriers += new_barriers, sample.now += TICK;
    return wait_control_capacity(&control, &estimator, &sample, &region) > 1;
}

/* With a policy that wants one thread. Returns the ticks with full teams. */
static int resizing_ticks(int ticks, int barriers_alone, int barriers_if_full) {
    int full = 0;
    while (ticks--) {
        bool is_full = waiting_keeps_teams_full();
        waiting_note_team(is_full ? 2 : 1, 2);
        bool spins = tick(is_full ? barriers_if_full : barriers_alone);
        CHECK(spins == waiting_keeps_teams_full());
        full += is_full;
    }
    return full;
}

static void resizing_is_taken_back_if_the_default_is_faster(void) {
    begin_process();
    CHECK(!resizing_ticks(140, 100, 180));
    CHECK(resizing_ticks(1000, 100, 180) > 900);
}

static void the_default_is_tried_at_once_beside_a_light_load(void) {
    begin_process();
    estimator.environment = (struct environment){.knows_load = true, .is_load_light = true};
    CHECK(resizing_ticks(50, 100, 180) > 40);
}

static void the_default_is_seldom_tried_if_it_is_slower(void) {
    begin_process();
    CHECK(!resizing_ticks(140, 10, 5));
    int full = resizing_ticks(3000, 10, 5);
    CHECK(full && full < 60);
}

static void the_theses_policies_are_not_overruled(void) {
    begin_process();
    choice->tries_full_teams = false;
    while (!tick(10)) continue;
    CHECK(!waiting_keeps_teams_full());
}

static void a_program_that_stalls_after_resizing_has_ended_is_soon_probed(void) {
    begin_process();
    resizing_ticks(1, 10, 10);
    for (int ticks = 0; !tick(10); ticks++) CHECK(ticks < 60);
}

static void spinning_can_win_although_the_load_then_seems_to_go(void) {
    begin_process();
    while (!tick(100)) continue;
    estimator.spin_capacity = INT_MAX;
    for (int ticks = 0; ticks < 50; ticks++) tick(180);
    estimator.spin_capacity = 1;
    CHECK(tick(180) && wait_choice_keeps_spinning(choice));
}

static void threads_part_for_a_probe_and_go_back_if_it_loses(void) {
    begin_process();
    while (!tick(100)) CHECK(placement == PLACEMENT_WATCHED);
    do CHECK(placement == PLACEMENT_APART);
    while (tick(10));
    CHECK(placement == PLACEMENT_BACK);
}

static void threads_that_fit_and_spin_do_not_go_back(void) {
    begin_process();
    sample.ceiling = 3, estimator.spin_capacity = 2;
    while (!choice->probe.is_probing) tick(100);
    while (choice->probe.is_probing) tick(10);
    CHECK(placement == PLACEMENT_WATCHED);
}

static void a_move_that_has_ended_a_stall_is_not_taken_back(void) {
    begin_process();
    while (choice->probe.losses < 4) tick(choice->probe.is_probing ? 1 : 100);
    for (int ticks = 0; ticks < 30; ticks++) tick(100);
    while (placement != PLACEMENT_APART) tick(0);
    CHECK(!tick(100) && placement == PLACEMENT_WATCHED);
}

static void a_team_that_cannot_shrink_and_stalls_is_probed_at_once(void) {
    begin_process();
    waiting_note_fixed_team();
    CHECK(resizing_ticks(10, 10, 10));
}

static void a_count_that_goes_back_is_no_progress(void) {
    begin_process();
    tick(1), tick(-3);
    CHECK(!choice->probe.baseline.barriers);
}

static void sleeping_threads_part_after_a_long_gap_between_barriers(void) {
    begin_process();
    CHECK(!tick(1) && !tick(0) && placement == PLACEMENT_WATCHED);
    for (int ticks = 0; ticks < 5; ticks++) CHECK(!tick(0));
    CHECK(placement == PLACEMENT_APART);
    CHECK(!tick(1) && placement == PLACEMENT_WATCHED);
}

static void a_forked_child_has_resized_nothing(void) {
    begin_process();
    resizing_ticks(3, 10, 10);
    CHECK(waiting_resized_teams() == 3);
    waiting_forked();
    CHECK(!waiting_resized_teams());
}

int main(void) {
    resizing_is_taken_back_if_the_default_is_faster();
    the_default_is_tried_at_once_beside_a_light_load();
    the_default_is_seldom_tried_if_it_is_slower();
    the_theses_policies_are_not_overruled();
    a_program_that_stalls_after_resizing_has_ended_is_soon_probed();
    spinning_can_win_although_the_load_then_seems_to_go();
    threads_part_for_a_probe_and_go_back_if_it_loses();
    threads_that_fit_and_spin_do_not_go_back();
    a_move_that_has_ended_a_stall_is_not_taken_back();
    a_team_that_cannot_shrink_and_stalls_is_probed_at_once();
    a_count_that_goes_back_is_no_progress();
    sleeping_threads_part_after_a_long_gap_between_barriers();
    a_forked_child_has_resized_nothing();
}
