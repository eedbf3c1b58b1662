#include "monitor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "contention.h"
#include "load.h"
#include "peers.h"
#include "quota.h"
#include "settings.h"
#include "system.h"
#include "tasks.h"
#include "trace.h"

static const double FIRST_TICK = 0.001, TICK = 0.02, LOAD_PERIOD = 0.06, LIMITS_PERIOD = 1;
/* /proc/stat is slow on a wide node. This is the share of one CPU that reading it may take. */
static const double LOAD_BUDGET = 0.005;
static const double CLEAR_DELAY = 0.25;

/* Written by the threads that start teams. */
static struct region *_Atomic latest_region;
static atomic_int latest_ceiling, running_teams;
static atomic_bool has_new_teams;

static atomic_bool is_locked, is_sampling, is_contended;
static _Atomic double due;
static struct process_memory process;

/* Belongs to the thread that has set `is_sampling`. */
static struct {
    const struct runtime *runtime;
    struct environment environment;
    struct contention contention;
    struct load_reading load;
    struct membership membership;
    cpu_set_t cpus;
    bool knows_room;
    double quota, tick, sampled_at, cpu_seconds, load_due, limits_due;
    struct tasks tasks;
} sampler;

struct process_memory *monitor_try_lock(void) {
    return atomic_exchange_explicit(&is_locked, true, memory_order_acquire) ? NULL : &process;
}

void monitor_unlock(void) { atomic_store_explicit(&is_locked, false, memory_order_release); }

bool monitor_is_contended(void) { return is_contended; }

void monitor_team_began(struct region *region, int ceiling, bool is_counted) {
    atomic_store_explicit(&latest_region, region, memory_order_release);
    atomic_store_explicit(&latest_ceiling, ceiling, memory_order_relaxed);
    atomic_store_explicit(&has_new_teams, true, memory_order_relaxed);
    if (is_counted) atomic_fetch_add_explicit(&running_teams, 1, memory_order_relaxed);
}

void monitor_team_ended(void) {
    atomic_fetch_sub_explicit(&running_teams, 1, memory_order_relaxed);
}

static void read_limits(void) {
    cpu_set_t before = sampler.cpus;
    /* A bound thread shows one place, and those of a shrunken team show only some. */
    if (sampler.tasks.count && !sampler.runtime->binds_threads) CPU_ZERO(&sampler.cpus);
    tasks_add_cpus(&sampler.tasks, &sampler.cpus);
    if (!CPU_EQUAL(&before, &sampler.cpus)) sampler.load.time = 0;
    int processors = CPU_COUNT(&sampler.cpus);
    if (!processors || sampler.runtime->binds_threads) processors = sampler.runtime->processors;
    sampler.quota = cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    int paid_for = (int)(sampler.quota + 0.99);
    sampler.environment.processors = paid_for ? LESSER(processors, paid_for) : processors;
}

static void share_node(int demand, double now) {
    char board[48];
    snprintf(board, sizeof board, "/dev/shm/hpctune-peers1-%u", geteuid());
    sampler.environment.share = peers_share(&sampler.membership, board, &sampler.cpus,
                                            sampler.environment.processors, demand, now);
}

static void read_load(double now, int team) {
    struct load_reading before = sampler.load;
    sampler.load = load_read("/proc/stat", &sampler.cpus);
    double cost = (process_cpu_seconds() - sampler.load.cpu_seconds) / team;
    sampler.load_due = now + LESSER(GREATER(LOAD_PERIOD, cost / LOAD_BUDGET), 5 * LOAD_PERIOD);
    if (!before.time) return;
    sampler.knows_room = sampler.load.cpus && sampler.load.cpus == CPU_COUNT(&sampler.cpus);
    if (sampler.knows_room)
        load_estimate(&sampler.environment, &before, &sampler.load, tasks_waiting(&sampler.tasks));
    if (team <= sampler.environment.processors)
        contention_note_room(&sampler.contention, now,
                             sampler.knows_room ? sampler.environment.free_cpus : -1, team);
}

static void publish(void) {
    if (!monitor_try_lock()) return; /* until the next tick */
    process.environment = sampler.environment;
    monitor_unlock();
}

static void sample(double now, int watcher_id) {
    const struct policy *policy = settings()->policy;
    struct environment *environment = &sampler.environment;
    int team = GREATER(1, latest_ceiling), known_tasks = sampler.tasks.count;
    double seconds = now - sampler.sampled_at, cpu_seconds = process_cpu_seconds();
    double running = (cpu_seconds - sampler.cpu_seconds) / seconds;
    sampler.sampled_at = now, sampler.cpu_seconds = cpu_seconds;

    bool was_contended = sampler.contention.is_contended;
    double delay = tasks_sample(&sampler.tasks, watcher_id, now);
    contention_note_delay(&sampler.contention, now, seconds, delay);
    if (sampler.contention.is_contended && !was_contended) {
        /* No team shrinks for one alarm. A second is enough, until the load has been read. */
        environment->spare_cpus = team;
        sampler.load.time = sampler.load_due = 0;
        sampler.knows_room = false;
    } else if (was_contended && !sampler.knows_room && delay > CLEAR_DELAY) {
        environment->spare_cpus = running;
    }
    if (now >= sampler.limits_due || sampler.tasks.count != known_tasks) {
        read_limits();
        if (settings()->trace_folder) load_read_memory(environment);
        sampler.limits_due = now + LESSER(50 * sampler.tick, LIMITS_PERIOD);
    }
    if (now >= sampler.load_due) {
        if (policy->shares_node)
            share_node(atomic_exchange(&has_new_teams, false) || running_teams > 0 ? team : 1, now);
        if (sampler.contention.is_contended || settings()->trace_folder)
            read_load(now, team);
        else
            sampler.load_due = now + LOAD_PERIOD;
    }

    /* Spinning would use up a quota, though no thread may seem to wait. */
    bool is_over_quota = sampler.quota && team > sampler.quota + 0.01;
    environment->is_contended = sampler.contention.is_contended || is_over_quota;
    if (is_over_quota && !sampler.contention.is_contended) environment->spare_cpus = sampler.quota;
    publish();
    if (atomic_exchange(&is_contended, environment->is_contended) != environment->is_contended) {
        runtimes_set_spinning(!environment->is_contended);
        if (settings()->trace_folder && latest_region) trace_waiting(latest_region, environment);
    }
    /* Short programs get early samples, and sleeping ones few. */
    bool is_asleep = running < 0.02 && sampler.tick >= TICK;
    sampler.tick = is_asleep ? 4 * TICK : LESSER(2 * sampler.tick, TICK);
    due = now + sampler.tick;
}

void monitor_start(const struct runtime *runtime) {
    if (atomic_exchange(&is_sampling, true)) return;
    if (!sampler.runtime) {
        sampler.runtime = runtime;
        sampler.tick = FIRST_TICK;
        sampler.sampled_at = monotonic_seconds(), sampler.cpu_seconds = process_cpu_seconds();
        sched_getaffinity(0, sizeof sampler.cpus, &sampler.cpus);
        read_limits();
        if (settings()->policy->shares_node && !runtime->binds_threads)
            share_node(runtime->max_threads(), sampler.sampled_at);
        publish();
    }
    is_sampling = false;
}

double monitor_poll(int watcher_id) {
    double now = monotonic_seconds();
    if (now >= due && !atomic_exchange(&is_sampling, true)) {
        if (sampler.runtime && now > sampler.sampled_at) sample(now, watcher_id);
        is_sampling = false;
    }
    return GREATER(due - now, FIRST_TICK / 2);
}

void monitor_forked(void) {
    memset(&sampler, 0, sizeof sampler);
    process = (struct process_memory){0};
    is_locked = is_sampling = is_contended = false;
    running_teams = 0;
}
