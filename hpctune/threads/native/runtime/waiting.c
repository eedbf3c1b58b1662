#include "waiting.h"

#include <limits.h>
#include <stdatomic.h>

#include "runtimes.h"
#include "util.h"

static atomic_int capacity = INT_MAX, latest_team, all_threads;
static atomic_ulong resized_teams;
static THREAD_LOCAL int own_team;
static atomic_bool is_asleep, is_switching;
/* Wide and narrow teams may alternate, so spinning resumes only once for each sample. */
static atomic_bool may_resume;

enum team_kind { NO_TEAM, FIXED_TEAM, TUNED_TEAM, TEAM_KINDS };
static atomic_int primaries[TEAM_KINDS]; /* by their latest teams; the first is not used */
static atomic_bool has_begun[TEAM_KINDS];
static THREAD_LOCAL enum team_kind own_kind;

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

static void count_primary(enum team_kind kind) {
    if (kind != own_kind) {
        primaries[own_kind]--;
        primaries[kind]++;
    }
    own_kind = kind;
    atomic_store_explicit(&has_begun[kind], true, memory_order_relaxed);
}

bool waiting_note_team(int threads, int ceiling, bool is_tuned) {
    if (ceiling < 2) return false;
    if (threads < ceiling) resized_teams++;
    count_primary(threads < 2 ? NO_TEAM : is_tuned ? TUNED_TEAM : FIXED_TEAM);
    if (threads < 2) return false;
    count_team(threads);
    atomic_store_explicit(&latest_team, threads, memory_order_relaxed);
    return update_waiting();
}

void waiting_primary_ended(void) { count_team(0), count_primary(NO_TEAM); }

bool waiting_had_fixed_team(void) {
    return atomic_exchange(&has_begun[FIXED_TEAM], false) || primaries[FIXED_TEAM];
}

bool waiting_kept_tuned_team(void) {
    return !atomic_exchange(&has_begun[TUNED_TEAM], false) && primaries[TUNED_TEAM];
}

unsigned long waiting_resized_teams(void) { return resized_teams; }

int waiting_latest_team(void) { return latest_team; }

int waiting_all_threads(void) { return all_threads; }

bool waiting_is_asleep(void) { return is_asleep; }

void waiting_forked(void) {
    capacity = INT_MAX;
    all_threads = own_team = primaries[FIXED_TEAM] = primaries[TUNED_TEAM] = 0;
    own_kind = NO_TEAM, resized_teams = 0;
    is_asleep = is_switching = false;
}
