/* When waiting is probed and threads part, for made-up teams of two beside a neighbour. */
#include "sensing/wait_choice.h"

#include <pthread.h>

#include "check.h"
#include "runtime/placement.h"
#include "runtime/waiting.h"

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
static struct wait_choice choice;

static void begin_process(void) {
    waiting_forked();
    choice = (struct wait_choice){0};
}

/* Returns whether the threads spin from now on. */
static bool tick(int new_barriers) {
    static struct sample sample = {.seconds = TICK, .ceiling = 2, .threads = 2};
    barriers += new_barriers, sample.now += TICK;
    return wait_choice_capacity(&choice, &(struct estimator){.spin_capacity = 1}, &sample,
                                &region) > 1;
}

/* With a new team in each tick. */
static int spinning_ticks(int ticks, int threads, enum sizing sizing) {
    int spinning = 0;
    while (ticks--) waiting_note_team(threads, 2, sizing), spinning += tick(10);
    return spinning;
}

static void only_teams_that_cannot_shrink_are_probed(void) {
    begin_process();
    CHECK(!spinning_ticks(500, 2, SIZING_TUNED));
    CHECK(spinning_ticks(10, 2, SIZING_FIXED));
}

static void one_long_call_is_probed_although_its_size_is_tuned(void) {
    begin_process();
    waiting_note_team(2, 2, SIZING_TUNED);
    int ticks = 0;
    while (!tick(10)) CHECK(++ticks < 30);
}

static void a_first_call_is_probed_at_once(void) {
    begin_process();
    waiting_note_team(2, 2, SIZING_FIRST_CALL);
    int ticks = 0;
    while (!tick(10)) CHECK(++ticks < 8);
}

static void a_brief_team_that_cannot_shrink_is_probed_between_tuned_ones(void) {
    for (int between = 1; between < 100; between *= 3) {
        begin_process();
        int spinning = 0;
        for (int round = 0; round < 5; round++)
            spinning +=
                spinning_ticks(1, 2, SIZING_FIXED) + spinning_ticks(between, 2, SIZING_TUNED);
        CHECK(spinning);
    }
}

static void *begin_long_call(void *unused) { return waiting_note_team(2, 2, SIZING_TUNED), NULL; }

static void a_long_call_is_probed_while_another_thread_begins_teams(void) {
    begin_process();
    pthread_t other;
    CHECK(!pthread_create(&other, NULL, begin_long_call, NULL) && !pthread_join(other, NULL));
    CHECK(spinning_ticks(30, 2, SIZING_TUNED));
}

static void probes_end_once_all_teams_can_shrink(void) {
    begin_process();
    while (!spinning_ticks(1, 2, SIZING_FIXED)) continue;
    spinning_ticks(160, 1, SIZING_TUNED);
    CHECK(!spinning_ticks(500, 2, SIZING_TUNED));
}

static void sleeping_threads_part_after_a_long_gap_between_barriers(void) {
    begin_process();
    waiting_note_team(2, 2, SIZING_FIXED);
    CHECK(!tick(1) && !tick(0) && placement == PLACEMENT_WATCHED);
    for (int ticks = 0; ticks < 5; ticks++) CHECK(!tick(0));
    CHECK(placement == PLACEMENT_APART);
    CHECK(!tick(1) && placement == PLACEMENT_WATCHED);
}

static void a_forked_child_has_resized_nothing(void) {
    begin_process();
    spinning_ticks(3, 1, SIZING_TUNED);
    CHECK(waiting_resized_teams() == 3);
    waiting_forked();
    CHECK(!waiting_resized_teams());
}

int main(void) {
    only_teams_that_cannot_shrink_are_probed();
    one_long_call_is_probed_although_its_size_is_tuned();
    a_first_call_is_probed_at_once();
    a_brief_team_that_cannot_shrink_is_probed_between_tuned_ones();
    a_long_call_is_probed_while_another_thread_begins_teams();
    probes_end_once_all_teams_can_shrink();
    sleeping_threads_part_after_a_long_gap_between_barriers();
    a_forked_child_has_resized_nothing();
}
