/* Programs that share a simulated node, a tick at a time. Each estimates its load and sizes its
 * teams with the code that real jobs run, and meets the others as their averages over the last
 * tick. Their runtime is libgomp. */
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "node.h"
#include "replay/instance.h"
#include "sensing/wait_choice.h"
#include "util.h"

enum { MOST_REGIONS = 16 };
enum control { BY_POLICY, PASSIVE, ORACLE };

struct tenant {
    const char *policy, *experts;
    enum control control;
    int ceiling, region_count;
    bool adapts_waiting, times_calls; /* if its policy does */
    struct simulated_region regions[MOST_REGIONS];
    double serial; /* seconds between rounds */
    double arrives, leaves;
    double work; /* done, in seconds of one thread on an idle node */
};

struct process {
    struct tenant *tenant;
    struct instance *instance;
    struct estimator estimator;
    struct wait_choice wait_choice;
    double barriers;  /* since the last sample, and a part of one from before it */
    bool has_resized; /* since then */
    int region, call; /* the next; the region after the last is the serial part */
    int pool;         /* the latest team of more than one thread */
    bool spins, may_resume;
    int oracle[MOST_REGIONS];

    /* The call under way. */
    struct decision decision;
    double began, left; /* the share that is left */
    double debt;        /* seconds of starting threads that are left */

    struct call known[MOST_REGIONS + 1]; /* for this tick, with these teams: */
    int known_teams[MOST_REGIONS + 1];
    struct call mean, next_mean; /* over the last tick, and over this one */
    double cpu_seconds;
};

struct world {
    const struct node *node;
    struct process *processes;
    int count, processors;
    double now, idle_seconds, runnable, traffic;
    unsigned short seed[3];
};

/* With a mean of 0 and a standard deviation of 1. */
static double draw(struct world *world) {
    return 2 * (erand48(world->seed) + erand48(world->seed) + erand48(world->seed) - 1.5);
}

static bool is_present(const struct world *world, const struct process *process) {
    return world->now >= process->tenant->arrives && world->now < process->tenant->leaves;
}

/* Knows the true times, and pays nothing to change its mind. */
static void consult_oracle(const struct node *node, struct process *process,
                           const struct company *company) {
    const struct tenant *tenant = process->tenant;
    double least = INFINITY, alone[MOST_REGIONS];
    for (int i = 0; i < tenant->region_count; i++)
        alone[i] = node_call(node, &tenant->regions[i], 1, true, company).seconds;
    for (int option = 2; option < 2 * tenant->ceiling + 2; option++) {
        int threads = option / 2, teams[MOST_REGIONS];
        double total = 0;
        for (int i = 0; i < tenant->region_count; i++) {
            double seconds =
                node_call(node, &tenant->regions[i], threads, option % 2, company).seconds;
            teams[i] = alone[i] <= seconds ? 1 : threads;
            total += tenant->regions[i].calls * fmin(alone[i], seconds);
        }
        if (total >= least) continue;
        least = total, process->spins = option % 2;
        memcpy(process->oracle, teams, sizeof teams);
    }
}

static bool adapts_waiting(const struct process *process) {
    return process->instance->policy->adapts_waiting && process->tenant->adapts_waiting;
}

/* As waiting.c does. */
static void update_waiting(struct process *process) {
    if (!adapts_waiting(process)) return;
    bool may_spin = process->pool <= process->estimator.spin_capacity ||
                    wait_choice_spins(&process->wait_choice);
    if (may_spin == process->spins || (may_spin && !process->may_resume)) return;
    process->spins = may_spin, process->may_resume &= !may_spin;
}

/* Returns the seconds that starting threads takes. */
static double begin_call(struct world *world, struct process *process, double now) {
    const struct tenant *tenant = process->tenant;
    struct instance *instance = process->instance;
    struct request request = {tenant->ceiling, RESIZE_FREELY};
    process->began = now, process->left = fmax(0.2, 1 + world->node->noise * draw(world));
    process->decision = (struct decision){1, false};
    if (process->region == tenant->region_count) return 0;
    if (tenant->control == ORACLE)
        process->decision.threads = process->oracle[process->region];
    else if (wait_choice_keeps_teams_full(&process->wait_choice))
        process->decision.threads = tenant->ceiling;
    else
        process->decision = policy_choose(instance->policy, &instance->process,
                                          &instance->regions[process->region], &request);
    int threads = process->decision.threads, started = GREATER(0, threads - process->pool);
    process->has_resized |= threads < tenant->ceiling;
    if (threads > 1) process->pool = threads, update_waiting(process);
    return tenant->control == ORACLE ? 0 : started * world->node->thread_start;
}

static void end_call(struct process *process, double now) {
    struct tenant *tenant = process->tenant;
    struct instance *instance = process->instance;
    if (process->region == tenant->region_count) {
        tenant->work += tenant->serial, process->region = 0;
        return;
    }
    struct run run = {tenant->ceiling, process->decision.threads, now - process->began, 1};
    if (process->decision.is_timed && tenant->times_calls)
        policy_observe(instance->policy, &instance->process, &instance->regions[process->region],
                       run);
    tenant->work += tenant->regions[process->region].work;
    if (++process->call >= tenant->regions[process->region].calls)
        process->call = 0, process->region++;
}

static struct call current_call(const struct node *node, struct process *process,
                                const struct company *company) {
    const struct tenant *tenant = process->tenant;
    const struct simulated_region serial = {.work = tenant->serial + 1e-9, .phases = 1};
    int region = process->region, threads = process->decision.threads;
    int team = process->spins ? threads : -threads;
    if (process->known_teams[region] != team) {
        process->known_teams[region] = team;
        process->known[region] =
            node_call(node, region < tenant->region_count ? &tenant->regions[region] : &serial,
                      threads, process->spins, company);
    }
    return process->known[region];
}

static void run_tick(struct world *world, struct process *process) {
    struct company company = {world->processors, world->runnable - process->mean.runnable,
                              world->traffic - process->mean.traffic};
    if (process->tenant->control == ORACLE) consult_oracle(world->node, process, &company);
    memset(process->known_teams, 0, sizeof process->known_teams);
    double crowding =
        company.runnable + process->mean.runnable > world->processors + 0.5 ? 1.5 : 0.5;
    double pace = exp(crowding * world->node->noise * draw(world));
    struct call sum = {0};
    while (sum.seconds < SAMPLE_PERIOD) {
        if (process->left <= 0)
            process->debt = begin_call(world, process, world->now + sum.seconds);
        struct call call = current_call(world->node, process, &company);
        double whole = call.seconds * pace, needed = process->debt + process->left * whole;
        double spent = fmin(needed, SAMPLE_PERIOD - sum.seconds),
               repaid = fmin(process->debt, spent);
        sum.seconds = spent < needed ? SAMPLE_PERIOD : sum.seconds + spent;
        sum.runnable += spent / SAMPLE_PERIOD * call.runnable;
        sum.traffic += spent / SAMPLE_PERIOD * call.traffic;
        sum.delay += spent / SAMPLE_PERIOD * call.delay;
        process->debt -= repaid;
        double left = spent < needed ? process->left - (spent - repaid) / whole : 0;
        if (process->region < process->tenant->region_count)
            process->barriers +=
                (process->left - left) * process->tenant->regions[process->region].phases;
        process->left = left;
        if (process->left <= 0) end_call(process, world->now + sum.seconds);
    }
    process->next_mean = sum;
}

static int share_of(const struct world *world, const struct process *own) {
    int demands[world->count], count = 0, place = 0;
    for (const struct process *each = world->processes; each < world->processes + world->count;
         each++) {
        if (each == own) place = count;
        if (is_present(world, each) && each->instance->policy->shares_node)
            demands[count++] = each->tenant->ceiling;
    }
    return fair_share(world->processors, demands, count, place);
}

/* As wait_control.c does. */
static void choose_waiting(struct process *process, const struct sample *sample) {
    struct wait_choice *choice = &process->wait_choice;
    struct activity activity = {
        .barriers = (int)process->barriers,
        .is_gnu = true,
        .has_resized = process->has_resized,
        .is_open =
            adapts_waiting(process) && wait_choice_is_crowded(choice, &process->estimator, sample),
    };
    process->barriers -= activity.barriers, process->has_resized = false;
    wait_choice_note(choice, &process->estimator, sample, &activity);
    process->may_resume = true;
    update_waiting(process);
}

static void sense(struct world *world, struct process *process) {
    struct estimator *estimator = &process->estimator;
    double running = process->mean.runnable / fmax(1, world->runnable / world->processors);
    struct sample sample = {world->now + SAMPLE_PERIOD, SAMPLE_PERIOD, process->mean.delay, running,
                            process->tenant->ceiling,   process->pool};
    process->cpu_seconds += running * SAMPLE_PERIOD;
    if (estimator->environment.processors != world->processors) estimator->load.time = 0;
    estimator->environment.processors = world->processors;
    estimator_note_sample(estimator, &sample);
    if (sample.now >= estimator->load_due) {
        /* The kernel counts each CPU's idle time in steps of 10 ms. */
        double idle_cpus = fmax(0, world->processors - world->runnable);
        double idle = world->idle_seconds + 0.003 * sqrt(idle_cpus) * draw(world);
        struct load_reading reading = {.time = sample.now,
                                       .cpu_seconds = process->cpu_seconds,
                                       .idle_seconds = idle,
                                       .cpus = world->processors,
                                       .runnable = (int)(world->runnable + 1.5)};
        if (estimator->full_team.is_contended)
            estimator_note_load(estimator, &sample, reading, process->mean.runnable - running,
                                reading.cpus);
        estimator->load_due = sample.now + LOAD_PERIOD - 1e-9;
        if (process->instance->policy->shares_node)
            estimator->environment.share = share_of(world, process);
    }
    estimator_update(estimator, &sample);
    process->instance->process.environment = estimator->environment;
    choose_waiting(process, &sample);
}

static bool start(struct process *process, struct tenant *tenant, int processors) {
    *process = (struct process){.tenant = tenant, .pool = 1, .spins = tenant->control != PASSIVE};
    process->instance = instance_create(tenant->policy, tenant->experts, tenant->region_count);
    if (!process->instance) return false;
    for (int i = 0; i < tenant->region_count; i++)
        process->instance->regions[i].code = tenant->regions[i].code;
    process->estimator.spin_capacity = INT_MAX;
    process->wait_choice.tries_full_teams = process->instance->policy->is_cautious;
    process->instance->process.environment.processors = processors;
    return true;
}

/* `processors` has a count for each second. False if a tenant's policy is not to be had. */
EXPORT bool simulate(const struct node *node, struct tenant *tenants, int count,
                     const int *processors, int seconds, int seed) {
    struct world world = {node, calloc((size_t)count, sizeof *world.processes), count,
                          .seed = {0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)}};
    bool is_ready = world.processes;
    for (int i = 0; i < count && is_ready; i++)
        is_ready = start(&world.processes[i], &tenants[i], processors[0]);
    for (int ticks = 0; is_ready && (world.now = ticks * SAMPLE_PERIOD) < seconds; ticks++) {
        world.processors = processors[(int)world.now];
        for (int i = 0; i < count; i++)
            if (is_present(&world, &world.processes[i])) run_tick(&world, &world.processes[i]);
        world.runnable = world.traffic = 0;
        for (struct process *each = world.processes; each < world.processes + count; each++) {
            each->mean = is_present(&world, each) ? each->next_mean : (struct call){0};
            world.runnable += each->mean.runnable, world.traffic += each->mean.traffic;
        }
        world.idle_seconds += SAMPLE_PERIOD * fmax(0, world.processors - world.runnable);
        for (int i = 0; i < count; i++)
            if (is_present(&world, &world.processes[i])) sense(&world, &world.processes[i]);
    }
    for (int i = 0; world.processes && i < count; i++) free(world.processes[i].instance);
    free(world.processes);
    return is_ready;
}
