#include "waiting.h"

#include <limits.h>
#include <stdatomic.h>

#include "runtimes.h"
#include "util.h"

static atomic_int capacity = INT_MAX, latest_team, all_threads;
static atomic_int primaries_with_teams; /* whose latest team was not resized to one thread */
static THREAD_LOCAL int own_team;
static THREAD_LOCAL bool has_own_team;
static atomic_bool is_asleep, is_switching, has_new_team, has_resized;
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

static void count_primary(bool has_team) {
    if (has_team != has_own_team) primaries_with_teams += has_team - has_own_team;
    has_own_team = has_team;
}

bool waiting_note_team(int threads, int ceiling) {
    if (ceiling < 2) return false;
    if (threads < ceiling) atomic_store_explicit(&has_resized, true, memory_order_relaxed);
    count_primary(threads > 1);
    if (threads < 2) return false;
    atomic_store_explicit(&has_new_team, true, memory_order_relaxed);
    count_team(threads);
    atomic_store_explicit(&latest_team, threads, memory_order_relaxed);
    return update_waiting();
}

void waiting_primary_ended(void) { count_team(0), count_primary(false); }

bool waiting_had_team(void) {
    return atomic_exchange(&has_new_team, false) || primaries_with_teams;
}

bool waiting_has_resized(void) { return has_resized; }

int waiting_latest_team(void) { return latest_team; }

int waiting_all_threads(void) { return all_threads; }

bool waiting_is_asleep(void) { return is_asleep; }

void waiting_forked(void) {
    capacity = INT_MAX;
    all_threads = own_team = primaries_with_teams = has_own_team = 0;
    is_asleep = is_switching = false;
}
