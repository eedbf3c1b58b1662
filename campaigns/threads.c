/* usage: kernels NAME [SECONDS]
 *
 * The training programs of threads.toml. Coarse regions grow with the processors, as a job's do
 * with its node, and fine ones do not. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL = 1 << 17, PER_PROCESSOR = 1 << 20 };
static double *x, *y;
static int *order;
static long processors, large;

static inline double logistic(double value, int rounds) {
    for (int i = 0; i < rounds; i++) value = 3.7 * value * (1 - value);
    return value;
}

/* Compute-bound: regions of several milliseconds, and of one. */
static void compute(void) {
#pragma omp parallel for
    for (long i = 0; i < 100 * processors; i++) x[i] = logistic(x[i], 16000);
#pragma omp parallel for
    for (long i = 0; i < 100 * processors; i++) y[i] = logistic(x[i], 3000);
}

/* Compute-bound with many loads, and a short update between. */
static void particles(void) {
    long count = 150 * processors;
#pragma omp parallel for
    for (long i = 0; i < count; i++) {
        double force = 0;
        for (long j = 0; j < 2000; j++) {
            double distance = x[j] - x[i];
            if (j != i) force += distance / (1 + distance * distance);
        }
        y[i] = force;
    }
#pragma omp parallel for
    for (long i = 0; i < count; i++) x[i] += 1e-9 * y[i];
}

/* Memory-bound, in order. */
static void stream(void) {
#pragma omp parallel for
    for (long i = 0; i < large; i++) y[i] = 0.25 * y[i] + 0.75 * x[i];
#pragma omp parallel for
    for (long i = 1; i < large - 1; i++) x[i] = (y[i - 1] + y[i] + y[i + 1]) / 3;
}

/* Memory-bound, at random. */
static void gather(void) {
    static long start;
    long count = large / 16;
    start = (start + count) % large;
#pragma omp parallel for
    for (long i = start; i < start + count; i++) y[i] = x[order[i]];
}

/* A region of forty short sweeps. */
static void barriers(void) {
#pragma omp parallel
    for (int sweep = 0; sweep < 40; sweep++) {
#pragma omp for
        for (long i = 0; i < 100 * processors; i++) x[i] = logistic(x[i], 60);
    }
}

/* The last thread has twice the mean. */
static void imbalanced(void) {
    long count = 100 * processors;
#pragma omp parallel for schedule(static)
    for (long i = 0; i < count; i++) x[i] = logistic(x[i], (int)(6000 * i / count));
#pragma omp parallel for schedule(static)
    for (long i = 0; i < count; i++) y[i] = logistic(x[i], (int)(600 * i / count));
}

/* Regions of a few hundred microseconds, and of a few dozen. */
static void small(void) {
#pragma omp parallel for
    for (int i = 0; i < 1024; i++) x[i] = logistic(x[i], 120);
    for (int repeat = 0; repeat < 5; repeat++) {
#pragma omp parallel for
        for (int i = 0; i < SMALL / 2; i++) y[i] = 0.5 * y[i] + x[i];
    }
}

/* Regions of a few microseconds, and of less than one. */
static void tiny(void) {
    for (int repeat = 0; repeat < 20; repeat++) {
#pragma omp parallel for
        for (int i = 0; i < 256; i++) x[i] = logistic(x[i], 16);
#pragma omp parallel for
        for (int i = 0; i < 512; i++) y[i] = 0.5 * y[i] + x[i];
    }
}

static void allocate(long count, int needs_order) {
    x = malloc(count * sizeof *x), y = malloc(count * sizeof *y);
    order = needs_order ? malloc(count * sizeof *order) : NULL;
    if (!x || !y || (needs_order && !order)) perror("kernels"), exit(1);
#pragma omp parallel for
    for (long i = 0; i < count; i++) {
        x[i] = y[i] = 0.2 + 0.1 * (double)(i % 7);
        if (needs_order) order[i] = (int)((unsigned long)i * 2654435761u % (unsigned long)count);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*step)(void);
    } kernels[] = {
        {"compute", compute},   {"particles", particles},   {"stream", stream}, {"gather", gather},
        {"barriers", barriers}, {"imbalanced", imbalanced}, {"small", small},   {"tiny", tiny}};
    processors = omp_get_num_procs(), large = processors * PER_PROCESSOR;
    for (size_t k = 0; argc > 1 && k < sizeof kernels / sizeof *kernels; k++) {
        void (*step)(void) = kernels[k].step;
        if (strcmp(argv[1], kernels[k].name)) continue;
        allocate(step == stream || step == gather ? large : SMALL + 150 * processors,
                 step == gather);
        double end = omp_get_wtime() + (argc > 2 ? atof(argv[2]) : 60);
        while (omp_get_wtime() < end) step();
        return printf("%g\n", x[0] + y[0]) < 0;
    }
    fprintf(stderr, "usage: %s NAME [SECONDS]\n", argv[0]);
    return 2;
}
