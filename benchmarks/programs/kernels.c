/* usage: kernels NAME STEPS [SECONDS]
 *
 * Kinds of OpenMP program. Each prints a sum that is the same for any team. Given SECONDS, it does
 * its steps again and again for that long, and prints how often a second. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LARGE = 3000000 };
static double *a, *b;

static double churn(double x, int rounds) {
    for (int i = 0; i < rounds; i++) x = sqrt(x + i % 7 + 1);
    return x;
}

/* Regions of about 5 ms. */
static void compute(long steps) {
    for (long step = 0; step < steps; step++) {
#pragma omp parallel for
        for (int i = 0; i < 4000; i++) a[i] = churn(a[i], 300);
    }
}

/* Arrays that do not fit in the cache. */
static void memory(long steps) {
    for (long step = 0; step < steps; step++) {
#pragma omp parallel for
        for (int i = 0; i < LARGE; i++) a[i] = 0.5 * a[i] + b[i];
    }
}

/* One region for the whole run, with a barrier about every 20 microseconds. */
static void barriers(long steps) {
#pragma omp parallel
    for (long step = 0; step < steps; step++) {
#pragma omp for
        for (int i = 0; i < 500; i++) a[i] = churn(a[i], 20);
    }
}

/* The same barriers, in regions of about a millisecond. */
static void sweeps(long steps) {
    for (long step = 0; step < steps; step++) barriers(50);
}

/* The last thread has the most to do. */
static void imbalanced(long steps) {
    for (long step = 0; step < steps; step++) {
#pragma omp parallel for schedule(static)
        for (int i = 0; i < 300; i++) a[i] = churn(a[i], i);
    }
}

/* Regions of a few microseconds. */
static void tiny(long steps) {
    for (long step = 0; step < steps; step++) {
#pragma omp parallel for
        for (int i = 0; i < 200; i++) a[i] = churn(a[i], 10);
    }
}

static void mixed(long steps) {
    for (long step = 0; step < steps; step++) compute(1), imbalanced(5), tiny(500);
}

/* For the cost of a region alone. */
static void empty(long steps) {
    for (long step = 0; step < steps; step++) {
#pragma omp parallel
        __asm__ volatile("");
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double rate(void (*run)(long), long steps, double seconds) {
    double began = now(), rounds = 0;
    for (; now() < began + seconds; rounds++) run(steps);
    return rounds / (now() - began);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(long);
    } kernels[] = {{"compute", compute},       {"memory", memory}, {"barriers", barriers},
                   {"imbalanced", imbalanced}, {"tiny", tiny},     {"mixed", mixed},
                   {"sweeps", sweeps},         {"empty", empty}};
    a = calloc(LARGE, sizeof *a), b = calloc(LARGE, sizeof *b);
    for (size_t k = 0; argc >= 3 && a && b && k < sizeof kernels / sizeof *kernels; k++) {
        if (strcmp(argv[1], kernels[k].name)) continue;
        for (int i = 0; i < (kernels[k].run == memory ? LARGE : 4000); i++) b[i] = i % 3;
        if (argc > 3) return printf("%g\n", rate(kernels[k].run, atol(argv[2]), atof(argv[3]))) < 0;
        kernels[k].run(atol(argv[2]));
        double sum = 0;
        for (int i = 0; i < 4000; i++) sum += a[i];
        return printf("%.17g\n", sum) < 0;
    }
    fprintf(stderr, "usage: %s NAME STEPS [SECONDS]\n", argv[0]);
    return 2;
}
