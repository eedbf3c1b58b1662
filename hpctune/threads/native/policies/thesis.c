#include "thesis.h"

bool thesis_predicts(const struct environment *environment, int ceiling) {
    if (!environment->is_contended || !environment->knows_load) return false;
    struct cpu_load load = cpu_load_of(environment, ceiling);
    return size_threads(load, SIZE_SPARE) < load.processors;
}

struct decision thesis_choose(struct process_memory *process, struct region_memory *region,
                              int ceiling, predictor predict) {
    const struct environment *environment = &process->environment;
    struct trained_region *latest = &region->trained;
    struct cpu_load load = cpu_load_of(environment, ceiling);
    if (!environment->is_contended) return (struct decision){ceiling, false};
    if (!thesis_predicts(environment, ceiling))
        return (struct decision){size_threads(load, SIZE_SPARE), false};
    if (latest->reading != environment->readings || latest->ceiling != ceiling) {
        double features[FEATURES];
        thesis_features(&region->code, environment, load, features);
        latest->threads = predict(process, region, load, features);
        latest->reading = environment->readings, latest->ceiling = ceiling;
    }
    int most = region_is_short(region) ? size_threads(load, SIZE_SPARE) : ceiling;
    return (struct decision){LESSER(latest->threads, most), true};
}

struct prediction expert_predict(const struct expert *expert, const double *features) {
    double inputs[FEATURES];
    range_clamp(&expert->range, features, inputs);
    return (struct prediction){linear(expert->threads, inputs, FEATURES),
                               linear(expert->environment, inputs, FEATURES)};
}

int whole_threads(double threads, int processors) {
    return threads >= processors ? processors : threads >= 1 ? (int)(threads + 0.5) : 1;
}

int team_off_the_cliff(struct cpu_load load, int threads) {
    int fit = size_threads(load, SIZE_SPARE);
    return threads > fit && threads < 2 * fit ? fit : threads;
}

int expert_team(const struct expert *expert, struct cpu_load load, const double *features,
                double correction) {
    double threads = 1 + (load.processors - 1) * expert_predict(expert, features).threads;
    int size = nearest_size(load, whole_threads(threads + correction, load.processors));
    return team_off_the_cliff(load, size_threads(load, size));
}
