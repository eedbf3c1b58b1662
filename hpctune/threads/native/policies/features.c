#include "features.h"

#include <string.h>

#include "util.h"

/* Exact at powers of two and straight between them, since the library does without libm. */
static double linear_log2(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (double)bits * 0x1p-52 - 1023;
}

struct cpu_load cpu_load_of(const struct environment *environment, int ceiling) {
    int all = GREATER(1, environment->processors), own = LESSER(all, ceiling);
    double spare = environment->is_contended ? environment->spare_cpus : all;
    return (struct cpu_load){own, GREATER(0, own - (spare < 0 ? spare * own / all : spare))};
}

/* The estimate of a workload is rough once threads share CPUs, and depends on the own team. */
bool loads_are_similar(struct cpu_load first, struct cpu_load second) {
    int fit = size_threads(first, SIZE_SPARE), now = size_threads(second, SIZE_SPARE);
    double ratio = (first.processors + first.workload) / (second.processors + second.workload);
    return first.processors == second.processors && ratio < 1.6 && ratio > 1 / 1.6 &&
           10 * __builtin_abs(fit - now) < first.processors &&
           (fit == first.processors) == (now == first.processors);
}

int load_class(struct cpu_load load) {
    double share = load.workload / load.processors;
    return share < 0.05 ? 0 : share < 0.6 ? 1 : share < 0.95 ? 2 : 3;
}

int size_threads(struct cpu_load load, int size) {
    static const int sixteenths[SIZES] = {0, 1, 2, 4, 8, 12, 16};
    if (size == SIZE_SPARE)
        return threads_that_fit(load.processors - load.workload, load.processors);
    return GREATER(1, load.processors * sixteenths[size] / 16);
}

int nearest_size(struct cpu_load load, int threads) {
    int nearest = 0;
    for (int size = 1; size < SIZES; size++)
        if (__builtin_abs(size_threads(load, size) - threads) <=
            __builtin_abs(size_threads(load, nearest) - threads))
            nearest = size;
    return nearest;
}

static void common_features(const struct code_features *code, struct cpu_load load,
                            double features[FEATURES]) {
    features[0] = (double)code->loads_stores / code->instructions;
    features[1] = (double)code->branches / code->instructions;
    features[2] = linear_log2(code->instructions) / 16;
    features[3] = LESSER(load.workload / load.processors, 1);
    features[4] = linear_log2(load.processors) / 4;
}

static double run_queue(const struct environment *environment, struct cpu_load load) {
    double own = GREATER(0, environment->run_queue - environment->workload_threads);
    return (load.workload + own) / load.processors;
}

void thesis_features(const struct code_features *code, const struct environment *environment,
                     struct cpu_load load, double features[FEATURES]) {
    common_features(code, load, features);
    features[5] = run_queue(environment, load) / 2;
    features[6] = (environment->load_1 - environment->run_queue) / load.processors / 2;
    features[7] = (environment->load_5 - environment->run_queue) / load.processors / 2;
    features[8] = linear_log2(1 + environment->cached_memory) / 64;
    features[9] = linear_log2(1 + environment->free_pages) / 64;
}

double environment_norm(const struct environment *environment, struct cpu_load load) {
    double workload = load.workload / load.processors;
    double queue = run_queue(environment, load);
    return __builtin_sqrt(workload * workload + 1 + queue * queue);
}

void guide_features(const struct code_features *code, struct cpu_load load, int threads,
                    double seconds, double features[FEATURES]) {
    int fit = size_threads(load, SIZE_SPARE);
    common_features(code, load, features);
    features[5] = linear_log2(1 + load.workload / load.processors);
    features[6] = linear_log2((double)fit / load.processors) / 4;
    features[7] = linear_log2((double)threads / load.processors) / 4;
    features[8] = threads > fit;
    features[9] = linear_log2(GREATER(seconds, 1e-7) * 1e4) / 4;
}
