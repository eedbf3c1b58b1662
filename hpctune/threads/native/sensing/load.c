#include "load.h"

#include <sys/resource.h>
#include <unistd.h>

#include "system/files.h"

struct scan {
    const cpu_set_t *cpus;
    struct load_reading reading;
};

static void visit_stat(const char *line, void *context) {
    struct scan *scan = context;
    const char *field;
    if ((field = after(line, "procs_running"))) scan->reading.runnable = (int)take_number(&field);
    if (!(field = after(line, "cpu")) || *field == ' ') return;
    uint64_t cpu = take_number(&field), ticks[8];
    if (!CPU_ISSET(cpu, scan->cpus)) return;
    for (size_t i = 0; i < COUNT_OF(ticks); i++) ticks[i] = take_number(&field);
    /* Idle, waiting for I/O, or taken by the hypervisor: no neighbour that we could yield to. */
    scan->reading.idle_seconds += (double)(ticks[3] + ticks[4] + ticks[7]) / sysconf(_SC_CLK_TCK);
    scan->reading.nice_seconds += (double)ticks[1] / sysconf(_SC_CLK_TCK);
    scan->reading.cpus++;
}

struct load_reading load_read(const char *stat, const cpu_set_t *cpus) {
    struct scan scan = {.cpus = cpus};
    for_each_line(stat, visit_stat, &scan);
    scan.reading.is_niced = getpriority(PRIO_PROCESS, 0) > 0;
    return scan.reading;
}

static double decayed(double average, double value, double seconds, double period) {
    return average + (value - average) * seconds / (seconds + period);
}

void load_estimate(struct environment *environment, const struct load_reading *before,
                   const struct load_reading *now, double waiting) {
    double seconds = now->time - before->time;
    double running = (now->cpu_seconds - before->cpu_seconds) / seconds;
    double idle = (now->idle_seconds - before->idle_seconds) / seconds;
    double taken = GREATER(0, now->cpus - running - GREATER(0, idle));
    /* The kernel has no count of threads for each CPU. But a fair scheduler makes other threads
     * wait as long as ours, for the time that they run. */
    double workload = taken * (running > 0.1 ? (running + waiting) / running : 1);
    double others_on_node = GREATER(before->runnable, now->runnable) - 1;
    workload = GREATER(taken, LESSER(workload, others_on_node));

    environment->workload_threads = workload;
    environment->run_queue = workload + running + waiting;
    environment->free_cpus = now->cpus - taken;
    environment->spare_cpus = now->cpus - workload;
    double nice = (now->nice_seconds - before->nice_seconds) / seconds - running * now->is_niced;
    environment->is_load_light = workload < 0.5 || nice > taken / 2;
    double queue = environment->run_queue;
    environment->load_1 =
        environment->readings ? decayed(environment->load_1, queue, seconds, 60) : queue;
    environment->load_5 =
        environment->readings ? decayed(environment->load_5, queue, seconds, 300) : queue;
    environment->readings++;
}

static void visit_meminfo(const char *line, void *context) {
    struct environment *environment = context;
    const char *field;
    if ((field = after(line, "Cached:"))) environment->cached_memory = 1024.0 * take_number(&field);
    if ((field = after(line, "MemFree:")))
        environment->free_pages = 1024.0 * take_number(&field) / getpagesize();
}

void load_read_memory(const char *meminfo, struct environment *environment) {
    for_each_line(meminfo, visit_meminfo, environment);
}
