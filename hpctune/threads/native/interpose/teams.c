#include "teams.h"

#include <errno.h>
#include <sched.h>

#include "output/recorder.h"
#include "output/trace.h"
#include "runtime/placement.h"
#include "runtime/waiting.h"
#include "sensing/monitor.h"
#include "sensing/policy_lock.h"
#include "sensing/thread.h"
#include "settings/settings.h"
#include "system/clocks.h"
#include "system/libc.h"
#include "util.h"

enum { MOST_YIELDS = 100000 }; /* so that no job can hang on the lock */

/* The region that this thread is running alone, in place of a team. */
static THREAD_LOCAL struct region *serialised;
static THREAD_LOCAL const struct settings *active;

static void in_forked_child(void) {
    active = NULL;
    objects_after_fork();
    regions_forked();
    runtimes_forked();
    monitor_forked();
    policy_lock_forked();
    monitor_thread_forked();
    trace_forked();
    waiting_forked();
    placement_forked();
    recorder_forked();
}

/* glibc's pthread_atfork is a static wrapper of this, which musl does not have. */
__attribute__((weak)) int __register_atfork(void *, void *, void (*)(void), void *);
#pragma weak pthread_atfork

static void prepare_for_forks(void) {
    if (__register_atfork)
        __register_atfork(objects_before_fork, objects_after_fork, in_forked_child, NULL);
    else
        pthread_atfork(objects_before_fork, objects_after_fork, in_forked_child);
}

static __attribute__((noinline)) void initialise_thread(const struct runtime *runtime) {
    static struct once once;
    int error = errno;
    run_once(&once, prepare_for_forks);
    active = settings();
    monitor_start(runtime);
    errno = error;
}

static bool needs_monitor(const struct runtime *runtime) {
    return active->is_instrumented || runtime->spin_limit.variable || active->policy->shares_node ||
           (active->policy->follows_load && active->permissions);
}

static void consult_policy(struct team *team) {
    struct region *region = team->region;
    struct request request = {
        .ceiling = team->ceiling,
        .permission = team->fixed_by ? RESIZE_NEVER : region->permission,
    };
    if (request.permission == RESIZE_NEVER) waiting_note_fixed_team();
    struct process_memory *process = policy_try_lock();
    /* Another thread holds the lock. Reuse the last decision if there is one, since waiting costs
     * more. */
    for (int turn = 0; !process && !region->threads && turn < MOST_YIELDS; turn++) {
        sched_yield();
        process = policy_try_lock();
    }
    if (!process) {
        int latest = atomic_load_explicit(&region->threads, memory_order_relaxed);
        team->threads = policy_permitted(&request, latest ? latest : team->ceiling);
        return;
    }
    struct decision decision = policy_choose(active->policy, process, &region->memory, &request);
    team->expert = region->memory.trained.expert;
    policy_unlock();
    team->threads = decision.threads;
    atomic_store_explicit(&region->threads, decision.threads, memory_order_relaxed);
    team->policy = active->policy;
    if (decision.is_timed && !team->has_no_end) team->began = monotonic_seconds();
}

/* The runtime takes a region within a serialised one for the outermost, and would give it the team
 * that it never had. */
static bool begin_within_serialised(struct team *team) {
    team->fixed_by = FIXED_BY_NESTING;
    if (team->clause > 1 || team->region->binary->asks_if_parallel) {
        /* The code may have seen that it is not in a team, and count on a full one, as OpenBLAS
         * does. */
        serialised->permission = RESIZE_NEVER;
        return false;
    }
    team->threads = team->ceiling = 1;
    return true;
}

static bool begin_outermost(struct team *team, const struct runtime *runtime) {
    team->fixed_by = team->clause       ? FIXED_BY_CLAUSE
                     : team->has_no_end ? FIXED_BY_OLD_ABI
                                        : FIXED_BY_NOTHING;
    if (team->ceiling < 2 && !active->record_path) return false;
    team->is_counted = active->policy->shares_node && !team->has_no_end;
    monitor_team_began(team->region, team->ceiling, team->is_counted);
    if (needs_monitor(runtime)) monitor_thread_ensure(team->ceiling);
    /* Then the ceiling is not known, and a check would compare a small team with itself. */
    if (!team->fixed_by && (active->permissions || active->trace_folder) &&
        runtime_picks_sizes(runtime))
        team->fixed_by = FIXED_BY_RUNTIME;
    if (!active->permissions || waiting_keeps_teams_full()) return false;

    consult_policy(team);
    /* A team of one does not count as a level, which would let deeper regions grow. */
    if (team->threads == 1 && runtime_allows_nesting(runtime))
        team->threads =
            policy_permitted(&(struct request){team->ceiling, team->region->permission}, 2);
    team->is_serialised = team->threads == 1;
    if (team->is_serialised) team->serialised_before = serialised, serialised = team->region;
    return team->threads != team->ceiling;
}

bool team_begin(struct team *team) {
    const struct runtime *runtime = team->region->binary->runtime;
    if (!runtime) return false;
    if (!active) initialise_thread(runtime);
    int wanted = team->clause > 0 ? team->clause : runtime->max_threads();
    int limit = runtime->thread_limit();
    team->threads = team->ceiling = LESSER(wanted, limit);
    bool is_changed = false;
    if (runtime->active_level() > 0) {
        team->fixed_by = FIXED_BY_NESTING;
        if (active->trace_folder && !runtime_allows_nesting(runtime))
            team->threads = team->ceiling = 1;
    } else if (serialised && serialised->binary->runtime == runtime) {
        is_changed = begin_within_serialised(team);
    } else {
        is_changed = begin_outermost(team, runtime);
        if (waiting_note_team(team->threads, team->ceiling) && active->trace_folder)
            trace_waiting(team->region, NULL);
        if (active->record_path && !team->fixed_by)
            team->recorded = recorder_begin(team->region, team->threads);
    }
    if (active->trace_folder) trace_team(team);
    return is_changed;
}

void team_end(const struct team *team) {
    if (team->recorded) recorder_end(team->recorded);
    if (team->is_serialised) serialised = team->serialised_before;
    if (team->is_counted) monitor_team_ended();
    if (!team->began) return;
    struct run run = {team->ceiling, team->threads, monotonic_seconds() - team->began, 1};
    struct process_memory *process = policy_try_lock();
    if (!process) return;
    policy_observe(team->policy, process, &team->region->memory, run);
    policy_unlock();
}
