#include "waiting.h"

#include <limits.h>
#include <stdatomic.h>

#include "runtimes.h"
#include "util.h"

static atomic_int capacity = INT_MAX, latest_team, all_threads;
static atomic_ulong resized_teams;
static THREAD_LOCAL int own_team;
static atomic_bool is_asleep, is_switching, has_new_team[SIZINGS];
/* Wide and narrow teams may alternate, so spinning resumes only once for each sample. */
static atomic_bool may_resume;

static bool update_waiting(void) {
    bool must_sleep = latest_team > capacity;
    if (must_sleep == is_asleep || !(must_sleep || may_resume)) return false;
    if (atomic_exchange(&is_switching, true)) return false; /* until the next team or sample */
    may_resume = may_resume && must_sleep;
    is_asleep = must_sleep;
    runtimes_set_spinning(!must_sleep);
    is_switching = false;
    return true;
}

bool waiting_set_capacity(int spin_capacity) {
    capacity = spin_capacity;
    may_resume = true;
    return update_waiting();
}

static void count_team(int threads) {
    if (threads != own_team) all_threads += threads - own_team;
    own_team = threads;
}

bool waiting_note_team(int threads, int ceiling, enum sizing sizing) {
    if (ceiling < 2) return false;
    if (threads < ceiling) resized_teams++;
    if (threads < 2) sizing = SIZING_TUNED; /* it does not wait */
    /* Another primary thread may be in one long call. */
    if (all_threads != own_team) sizing = SIZING_FIXED;
    atomic_store_explicit(&has_new_team[sizing], true, memory_order_relaxed);
    if (threads < 2) return false;
    count_team(threads);
    atomic_store_explicit(&latest_team, threads, memory_order_relaxed);
    return update_waiting();
}

void waiting_primary_ended(void) { count_team(0); }

bool waiting_take_new_team(enum sizing sizing) {
    return atomic_exchange(&has_new_team[sizing], false);
}

unsigned long waiting_resized_teams(void) { return resized_teams; }

int waiting_latest_team(void) { return latest_team; }

int waiting_all_threads(void) { return all_threads; }

bool waiting_is_asleep(void) { return is_asleep; }

void waiting_forked(void) {
    capacity = INT_MAX;
    resized_teams = all_threads = own_team = 0;
    has_new_team[SIZING_FIXED] = has_new_team[SIZING_TUNED] = false;
    is_asleep = is_switching = false;
}
