#include "waiting.h"

#include <limits.h>
#include <stdatomic.h>

#include "runtimes.h"
#include "util.h"

static atomic_int capacity = INT_MAX, latest_team, all_threads;
static atomic_ulong resized_teams;
static THREAD_LOCAL int own_team;
static atomic_bool is_asleep, is_switching, keeps_teams_full, has_fixed_team;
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

bool waiting_note_team(int threads, int ceiling) {
    if (threads < ceiling) resized_teams++;
    if (threads < 2) return false;
    count_team(threads);
    atomic_store_explicit(&latest_team, threads, memory_order_relaxed);
    return update_waiting();
}

void waiting_primary_ended(void) { count_team(0); }

void waiting_note_fixed_team(void) {
    atomic_store_explicit(&has_fixed_team, true, memory_order_relaxed);
}

bool waiting_take_fixed_team(void) { return atomic_exchange(&has_fixed_team, false); }

void waiting_keep_teams_full(bool keeps) { keeps_teams_full = keeps; }

bool waiting_keeps_teams_full(void) { return keeps_teams_full; }

unsigned long waiting_resized_teams(void) { return resized_teams; }

int waiting_latest_team(void) { return latest_team; }

int waiting_all_threads(void) { return all_threads; }

bool waiting_is_asleep(void) { return is_asleep; }

void waiting_forked(void) {
    capacity = INT_MAX;
    resized_teams = all_threads = own_team = 0;
    is_asleep = is_switching = keeps_teams_full = has_fixed_team = false;
}
