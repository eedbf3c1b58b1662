#include "situation.h"

#include <string.h>

#include "../system.h"

/* Exact at powers of two and straight between them, since the library does without libm. */
static double octaves(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (double)bits * 0x1p-52 - 1023;
}

struct situation situation_of(const struct environment *environment, int ceiling) {
    int all = GREATER(1, environment->processors), own = LESSER(all, ceiling);
    double spare = environment->is_contended ? environment->spare_cpus : all;
    return (struct situation){own, GREATER(0, own - (spare < 0 ? spare * own / all : spare))};
}

int situation_threads(struct situation situation, int size) {
    static const int sixteenths[SIZES] = {0, 1, 2, 4, 8, 12, 16};
    if (size == SIZE_SPARE)
        return threads_that_fit(situation.processors - situation.workload, situation.processors);
    return GREATER(1, situation.processors * sixteenths[size] / 16);
}

int situation_size(struct situation situation, int threads) {
    int nearest = 0;
    for (int size = 1; size < SIZES; size++)
        if (__builtin_abs(situation_threads(situation, size) - threads) <=
            __builtin_abs(situation_threads(situation, nearest) - threads))
            nearest = size;
    return nearest;
}

static void common_features(const struct code_features *code, struct situation situation,
                            double features[FEATURES]) {
    features[0] = (double)code->loads_stores / code->instructions;
    features[1] = (double)code->branches / code->instructions;
    features[2] = octaves(code->instructions) / 16;
    features[3] = LESSER(situation.workload / situation.processors, 1);
    features[4] = octaves(situation.processors) / 4;
}

static double run_queue(const struct environment *environment, struct situation situation) {
    double own = GREATER(0, environment->run_queue - environment->workload_threads);
    return (situation.workload + own) / situation.processors;
}

void thesis_features(const struct code_features *code, const struct environment *environment,
                     struct situation situation, double features[FEATURES]) {
    common_features(code, situation, features);
    features[5] = run_queue(environment, situation) / 2;
    features[6] = (environment->load_1 - environment->run_queue) / situation.processors / 2;
    features[7] = (environment->load_5 - environment->run_queue) / situation.processors / 2;
    features[8] = octaves(1 + environment->cached_memory) / 64;
    features[9] = octaves(1 + environment->free_pages) / 64;
}

double environment_norm(const struct environment *environment, struct situation situation) {
    double workload = situation.workload / situation.processors;
    double queue = run_queue(environment, situation);
    return __builtin_sqrt(workload * workload + 1 + queue * queue);
}

void guide_features(const struct code_features *code, struct situation situation, int threads,
                    double seconds, double features[FEATURES]) {
    int fit = situation_threads(situation, SIZE_SPARE);
    common_features(code, situation, features);
    features[5] = octaves(1 + situation.workload / situation.processors);
    features[6] = octaves((double)fit / situation.processors) / 4;
    features[7] = octaves((double)threads / situation.processors) / 4;
    features[8] = threads > fit;
    features[9] = octaves(GREATER(seconds, 1e-7) * 1e4) / 4;
}
