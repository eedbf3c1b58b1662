/* usage: pipeline STOP_FILE
 *
 * Threads hand rows to each other in spin loops of their own, between loops with barriers. Until
 * the file exists, it solves one problem again and again, and prints each answer. It fails
 * if it sees a thread's affinity change. Another thread runs one region alone meanwhile. */
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 24, COLUMNS = 8000, STEPS = 10, PASSES = 8 };
static double grid[ROWS + 1][COLUMNS + 1];
static atomic_long done[2][32];

static void sweep(long *rows) {
    int thread = omp_get_thread_num();
    for (int row = 1; row <= ROWS; row++) {
        ++*rows;
        while (*done[!thread] < (thread ? *rows : *rows - 2)) continue;
        for (int i = 1 + thread * COLUMNS / 2; i <= (thread + 1) * COLUMNS / 2; i++)
            grid[row][i] = (grid[row][i - 1] + grid[row - 1][i] + grid[row][i] + i % 5) / 3.1;
        *done[thread] = *rows;
    }
#pragma omp barrier
}

static void damp(void) {
#pragma omp for
    for (int i = 1; i <= COLUMNS; i++)
        for (int row = 1; row <= ROWS; row++) grid[row][i] *= 0.999;
}

/* As Linux does by itself, but only now and then. */
static void share_a_cpu(const cpu_set_t *allowed) {
    static atomic_int first_cpu;
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    if (!CPU_EQUAL(&cpus, allowed)) abort();
    if (!omp_get_thread_num()) first_cpu = sched_getcpu();
#pragma omp barrier
    CPU_ZERO(&cpus);
    CPU_SET(first_cpu, &cpus);
    if (omp_get_thread_num() && !sched_setaffinity(0, sizeof cpus, &cpus))
        sched_setaffinity(0, sizeof *allowed, allowed);
#pragma omp barrier
}

static void *run_alone(void *unused) {
    usleep(50000);
#pragma omp parallel if (unused)
    usleep(1);
    return NULL;
}

int main(int argc, char **argv) {
    int stop = 0;
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    pthread_t other;
    pthread_create(&other, NULL, run_alone, NULL);
#pragma omp parallel num_threads(2)
    for (long rows = 0; !stop;) {
        share_a_cpu(&allowed);
        for (int step = 0; step < STEPS; step++) {
            sweep(&rows);
            for (int pass = 0; pass < PASSES; pass++) damp();
        }
#pragma omp single
        {
            printf("%.17g\n", grid[ROWS][COLUMNS / 2 + 1]);
            memset(grid, 0, sizeof grid);
            stop = !access(argv[argc - 1], F_OK);
        }
    }
    return pthread_join(other, NULL);
}
