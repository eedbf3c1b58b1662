#include "node.h"

#include <math.h>

#include "replay/instance.h"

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
    double sharing = fmin(1, 2 * excess / runnable), any = fmin(1, threads * sharing);
    double worst = fair + any * node->unevenness;
    double phase = slowest * worst;
    if (spins) {
        /* A short phase ends only while all threads run at once, or after each has had a turn. */
        double by_chance =
            node->overlap * (slowest + meeting) * pow(fmax(2, fair), fmin(threads * sharing, 30));
        double by_turns = node->slice * fmax(1, fair - 1);
        phase += meeting + any / (1 / by_chance + 1 / by_turns);
    } else {
        phase += node->wake * (0.75 + 0.125 * threads) + any * node->wake_delay * fair;
    }
    double busy = fmin(1, mean * fair / phase);
    return (struct call){phase * region->phases, spins ? threads : fmax(1, threads * busy),
                         traffic * busy, any * fmax(0.5, 1 - 1 / fair) * (spins ? 1 : busy)};
}
