#include "node.h"

#include <math.h>

#include "replay/instance.h"

/* `idle` is the phase's time on an idle node, and `sharing` is how many threads share their CPU. */
static double spinning_phase(const struct node *node, double idle, double sharing, double fair,
                             double worst) {
    /* A short phase advances only while all threads run at once, or after each has had a turn. */
    double odds = pow(fmax(2, fair), fmin(sharing, 30));
    double by_chance = idle * fmax(1e-9, odds - worst), by_turns = node->slice * fmax(1, fair - 1);
    double usual = idle * worst + 1 / (1 / by_chance + 1 / by_turns);
    /* In some runs the threads never run at once, and every phase takes a turn. The two kinds of
     * run differ up to a thousandfold, so this is their geometric mean. */
    double never = fmin(1, node->lockout * (fair - 1) * (fair - 1));
    return usual * pow((idle * worst + by_turns) / usual, never);
}

EXPORT struct call node_call(const struct node *node, const struct simulated_region *region,
                             int threads, bool spins, const struct company *company) {
    double runnable = threads + company->runnable, excess = fmax(0, runnable - company->processors);
    double fair = fmax(1, runnable / company->processors);
    double bandwidth = fmax(2, node->saturation * node->cores);
    double traffic = threads * region->memory;
    double saturation = fmax(1, (traffic + company->traffic) / fair / bandwidth);
    double mean = region->work / region->phases / threads * (1 + region->memory * (saturation - 1));
    if (threads == 1) return (struct call){mean * region->phases * fair, 1, traffic, 1 - 1 / fair};

    double slowest = mean * (1 + region->imbalance * (1 - 1.0 / threads));
    double meeting = node->barrier * (0.5 + 0.5 * log2(threads));
    if (region->speed_ups) {
        /* A curve includes the barrier. It does not tell whether threads stall or wait for each
         * other, so each gets half of the loss. */
        slowest = fmax(0, region->work / region->phases / region->speed_ups[threads - 1] - meeting);
        mean = fmin(slowest, (mean + slowest) / 2);
    }
    /* Each thread beyond the processors makes two share one. */
    double sharing = threads * fmin(1, 2 * excess / runnable), any = fmin(1, sharing);
    double worst = fair * (1 + any * node->unevenness), phase;
    if (spins) {
        phase = spinning_phase(node, slowest + meeting, sharing, fair, worst);
    } else {
        /* The slowest thread ends alone, while the others sleep. */
        double alone = fmax(1, (1 + company->runnable) / company->processors);
        phase = mean * worst + (slowest - mean) * alone + node->wake * (0.75 + 0.125 * threads) +
                any * node->wake_delay * fair;
    }
    double busy = fmin(1, mean * fair / phase);
    return (struct call){phase * region->phases, spins ? threads : fmax(1, threads * busy),
                         traffic * busy, any * fmax(0.5, 1 - 1 / fair) * (spins ? 1 : busy)};
}
