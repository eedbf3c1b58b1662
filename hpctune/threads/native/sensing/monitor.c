#include "monitor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "estimator.h"
#include "output/recorder.h"
#include "output/summary.h"
#include "output/trace.h"
#include "peers.h"
#include "policy_lock.h"
#include "quota.h"
#include "runtime/barriers.h"
#include "runtime/placement.h"
#include "runtime/waiting.h"
#include "settings/settings.h"
#include "system/clocks.h"
#include "tasks.h"
#include "totals.h"
#include "util.h"
#include "wait_control.h"

static const double FIRST_PERIOD = 0.001, LIMITS_PERIOD = 1;
/* /proc/stat is slow on a wide node. This is the share of one CPU that reading it may take. */
static const double LOAD_BUDGET = 0.005;
enum { MOST_PAUSES = 500 };

/* Written by the threads that start teams. */
static struct region *_Atomic latest_region;
static atomic_int latest_ceiling, running_teams;

static atomic_bool is_started, is_sampling;
static _Atomic double due;

/* Belongs to the thread that has set `is_sampling`. */
static struct {
    const struct runtime *runtime;
    struct estimator estimator;
    struct membership membership;
    unsigned barriers; /* when the node was last shared out */
    cpu_set_t cpus;
    double period, sampled_at, cpu_seconds, limits_due;
    struct wait_control waiting;
    double started_at;
    struct summary summary;
    struct tasks tasks;
} sampler;

void monitor_team_began(struct region *region, int ceiling, bool is_counted) {
    atomic_store_explicit(&latest_region, region, memory_order_release);
    atomic_store_explicit(&latest_ceiling, ceiling, memory_order_relaxed);
    barriers_note_region();
    if (is_counted) atomic_fetch_add_explicit(&running_teams, 1, memory_order_relaxed);
}

void monitor_team_ended(void) {
    atomic_fetch_sub_explicit(&running_teams, 1, memory_order_relaxed);
}

static void read_limits(void) {
    cpu_set_t before = sampler.cpus;
    /* A bound thread shows one place, and those of a reduced team show only some. */
    if (sampler.tasks.count && !sampler.runtime->binds_threads) CPU_ZERO(&sampler.cpus);
    tasks_add_cpus(&sampler.tasks, &sampler.cpus);
    if (!CPU_EQUAL(&before, &sampler.cpus)) sampler.estimator.load.time = 0;
    int processors = CPU_COUNT(&sampler.cpus);
    if (!processors || sampler.runtime->binds_threads) processors = sampler.runtime->processors;
    double quota = cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    estimator_note_limits(&sampler.estimator, processors, quota);
}

static void share_node(int demand, double now) {
    char table[48];
    snprintf(table, sizeof table, "/dev/shm/hpctune-peers1-%u", geteuid());
    sampler.estimator.environment.share =
        peers_share(&sampler.membership, table, &sampler.cpus,
                    sampler.estimator.environment.processors, demand, now);
}

/* Since the last call. */
static bool has_had_team(void) {
    unsigned before = sampler.barriers;
    sampler.barriers = barriers_passed();
    return sampler.barriers != before || running_teams > 0;
}

static void read_load(const struct sample *sample) {
    struct estimator *estimator = &sampler.estimator;
    unsigned readings = estimator->environment.readings;
    double began = monotonic_seconds(), cpu_seconds = process_cpu_seconds();
    struct load_reading reading = load_read("/proc/stat", &sampler.cpus);
    reading.time = began, reading.cpu_seconds = cpu_seconds;
    double cost = (process_cpu_seconds() - reading.cpu_seconds) / sample->ceiling;
    estimator->load_due =
        sample->now + LESSER(GREATER(LOAD_PERIOD, cost / LOAD_BUDGET), 5 * LOAD_PERIOD);
    estimator_note_load(estimator, sample, reading, tasks_waiting(&sampler.tasks),
                        CPU_COUNT(&sampler.cpus));
    if (estimator->environment.readings != readings) recorder_note(&estimator->environment);
}

static void publish(void) {
    struct process_memory *process = policy_try_lock();
    if (!process) return; /* until the next sample */
    process->environment = sampler.estimator.environment;
    policy_unlock();
}

/* Short programs get early samples, and sleeping ones few. Under load, each waking of the monitor
 * can cost the team a time slice. */
static double next_period(const struct sample *sample) {
    if (sampler.period < SAMPLE_PERIOD) return LESSER(2 * sampler.period, SAMPLE_PERIOD);
    bool is_steady = wait_choice_is_steady(&sampler.waiting.choice);
    return sample->running < 0.02 || is_steady ? 4 * SAMPLE_PERIOD : SAMPLE_PERIOD;
}

static void take_sample(double now, int monitor_id) {
    const struct policy *policy = settings()->policy;
    struct estimator *estimator = &sampler.estimator;
    int team = GREATER(1, latest_ceiling), known_tasks = sampler.tasks.count;
    double seconds = now - sampler.sampled_at, cpu_seconds = process_cpu_seconds();
    struct sample sample = {
        .now = now,
        .seconds = seconds,
        .delay = tasks_sample(&sampler.tasks, monitor_id, now),
        .running = (cpu_seconds - sampler.cpu_seconds) / seconds,
        .ceiling = team,
        .threads = waiting_latest_team(),
    };
    sampler.sampled_at = now, sampler.cpu_seconds = cpu_seconds;

    /* Before the state changes, since the sample is of the time that has passed. */
    if (settings()->has_summary)
        totals_add(&sampler.summary, &sample, estimator, &sampler.waiting.choice, latest_region,
                   CPU_COUNT(&sampler.cpus));
    estimator_note_sample(estimator, &sample);
    if (now >= sampler.limits_due || sampler.tasks.count != known_tasks) {
        read_limits();
        if (settings()->is_instrumented || policy->needs)
            load_read_memory("/proc/meminfo", &estimator->environment);
        sampler.limits_due = now + LESSER(50 * sampler.period, LIMITS_PERIOD);
    }
    if (now >= estimator->load_due) {
        if (policy->shares_node) share_node(has_had_team() ? team : 1, now);
        if (estimator->full_team.is_contended || settings()->is_instrumented)
            read_load(&sample);
        else
            estimator->load_due = now + LOAD_PERIOD;
    }
    estimator_update(estimator, &sample);
    publish();
    int capacity = wait_control_capacity(&sampler.waiting, estimator, &sample, latest_region);
    if (waiting_set_capacity(capacity) && settings()->trace_folder && latest_region)
        trace_waiting(latest_region, &estimator->environment);
    sampler.period = next_period(&sample);
    due = now + sampler.period;
}

void monitor_start(const struct runtime *runtime) {
    if (atomic_exchange(&is_sampling, true)) return;
    if (!sampler.runtime) {
        sampler.runtime = runtime;
        sampler.period = FIRST_PERIOD;
        sampler.waiting.choice.tries_full_teams = settings()->policy->is_cautious;
        sampler.sampled_at = monotonic_seconds(), sampler.cpu_seconds = process_cpu_seconds();
        sampler.started_at = sampler.sampled_at;
        sched_getaffinity(0, sizeof sampler.cpus, &sampler.cpus);
        read_limits();
        if (settings()->policy->shares_node && !runtime->binds_threads)
            share_node(runtime->max_threads(), sampler.sampled_at);
        publish();
        is_started = true;
    }
    is_sampling = false;
}

double monitor_poll(int monitor_id) {
    double now = monotonic_seconds();
    if (now >= due && !atomic_exchange(&is_sampling, true)) {
        if (sampler.runtime && now > sampler.sampled_at) take_sample(now, monitor_id);
        is_sampling = false;
    }
    return GREATER(due - now, FIRST_PERIOD / 2);
}

void monitor_summarise(void) {
    if (!is_started || !settings()->has_summary) return;
    /* Not for ever: a signal's handler may have called exit in the middle of a sample. */
    for (int turn = 0; atomic_exchange(&is_sampling, true); turn++)
        if (turn == MOST_PAUSES || usleep(1000)) return;
    struct summary summary = sampler.summary;
    summary.seconds = monotonic_seconds() - sampler.started_at;
    summary.is_measured =
        sampler.tasks.count && sampler.sampled_at - sampler.started_at > summary.seconds / 2;
    summary.waited = sampler.tasks.longest_wait;
    summary.had_team = latest_region, summary.resized_teams = waiting_resized_teams();
    summary.moves = placement_moves();
    summary.cpus = CPU_COUNT(&sampler.cpus), summary.quota = sampler.estimator.quota;
    summary.adapts_waiting = sampler.runtime->spin_limit.variable;
    is_sampling = false;
    summary_write(&summary);
}

void monitor_forked(void) {
    memset(&sampler, 0, sizeof sampler);
    is_started = is_sampling = false;
    running_teams = 0;
}
