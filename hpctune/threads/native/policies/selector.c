/* Each expert's error is a linear function of the features, so experts meet at hyperplanes. Every
 * reading of the load moves those functions towards the errors that it shows. An expert's choice
 * tends to bring about the environment that it predicted, so its error in training counts too. */
#include "selector.h"

_Static_assert(MOST_EXPERTS <= 32, "a set of experts is a 32-bit word");

static const double LEARNING_RATE = 0.4;

static double expected_error(const struct process_memory *process, int expert,
                             const double *features) {
    const struct expert *model = &process->models->experts[expert];
    double inputs[FEATURES];
    range_clamp(&model->range, features, inputs);
    return linear(model->error, inputs, FEATURES) +
           linear(process->mixture.selector.learned[expert], features, FEATURES);
}

static void learn(struct selector *selector, const struct models *models, double observed) {
    const double *features = selector->features;
    double length = 1;
    for (int i = 0; i < FEATURES; i++) length += features[i] * features[i];
    for (int expert = 0; expert < models->expert_count; expert++) {
        double predicted = expert_predict(&models->experts[expert], features).norm;
        double residual = __builtin_fabs(observed - predicted) -
                          linear(selector->learned[expert], features, FEATURES);
        double step = LEARNING_RATE * GREATER(-1e6, LESSER(residual, 1e6)) / length;
        for (int i = 0; i <= FEATURES; i++)
            selector->learned[expert][i] += (float)(step * (i < FEATURES ? features[i] : 1));
    }
}

void selector_note_reading(struct process_memory *process, struct cpu_load load,
                           const double *features) {
    struct selector *selector = &process->mixture.selector;
    unsigned reading = process->environment.readings;
    if (reading == selector->reading) return;
    if (selector->reading && reading == selector->reading + 1)
        learn(selector, process->models, environment_norm(&process->environment, load));
    selector->reading = reading;
    for (int i = 0; i < FEATURES; i++) selector->features[i] = features[i];
}

int selector_best(const struct process_memory *process, const double *features, uint32_t excluded) {
    int best = -1;
    double least = 0;
    for (int expert = 0; expert < process->models->expert_count; expert++) {
        if (excluded >> expert & 1) continue;
        double error = expected_error(process, expert, features);
        if (best < 0 || error < least) best = expert, least = error;
    }
    return best;
}
