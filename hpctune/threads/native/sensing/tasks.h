/* This process's threads: how long they wait for a CPU, and which CPUs they may use. */
#pragma once
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

enum { MOST_TASKS = 1024 };

struct task {
    int id;
    uint64_t delay;       /* nanoseconds on a run queue so far */
    double read_at, rate; /* the share of the time that it lately spent there */
    double waited;        /* seconds there since it was first read */
};

struct tasks {
    int count, next;
    double longest_wait; /* the greatest `waited` of any so far */
    struct task list[MOST_TASKS];
};

/* Reads a few threads in turn, so that a wide team costs no more than a narrow one. Returns the
 * highest rate of all, since a team is as slow as its slowest thread. */
double tasks_sample(struct tasks *tasks, int ignored_id, double now);
/* The mean number that are waiting for a CPU. */
double tasks_waiting(const struct tasks *tasks);
void tasks_add_cpus(const struct tasks *tasks, cpu_set_t *cpus);
