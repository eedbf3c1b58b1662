/* usage: pricer KB OPTIONS
 *        pricer --one DATES VOLATILITY PATHS ANTITHETIC
 *
 * Prices a stream of Asian options, the last tenth in a rush. The second form is for the campaign.
 */
#define _DEFAULT_SOURCE
#include <hpctune.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const double SPOT = 100, STRIKE = 100, RATE = 0.03;

static double normal(void) { return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48()); }

/* Returns the standard error. */
static double price(int dates, double volatility, int paths, int antithetic, double *value) {
    int samples = antithetic ? paths / 2 : paths;
    double trend = (RATE - volatility * volatility / 2) / dates, sum = 0, squares = 0;
    for (int sample = 0; sample < samples; sample++) {
        double walk = 0, means[2] = {0, 0};
        for (int date = 1; date <= dates; date++) {
            walk += volatility / sqrt(dates) * normal();
            means[0] += SPOT * exp(trend * date + walk) / dates;
            if (antithetic) means[1] += SPOT * exp(trend * date - walk) / dates;
        }
        double payoff = fmax(means[0] - STRIKE, 0) + fmax(means[1] - STRIKE, 0);
        payoff *= exp(-RATE) / (1 + antithetic);
        sum += payoff, squares += payoff * payoff;
    }
    *value = sum / samples;
    return sqrt((squares / samples - *value * *value) / samples);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void price_stream(const char *kb, int count) {
    hpctune *tuner = hpctune_open(kb);
    for (int number = 0; number < count; number++) {
        int dates = drand48() < 0.5 ? 12 : 52;
        double volatility = number < count / 2 ? 0.11 + 0.05 * drand48() : 0.37 + 0.17 * drand48();
        if (number == count - count / 10) hpctune_set_state(tuner, "rush");

        hpctune_input(tuner, "dates", dates);
        hpctune_input(tuner, "volatility", volatility);
        hpctune_begin(tuner);
        int paths = (int)hpctune_knob(tuner, "paths", 32000);
        double value, error = price(dates, volatility, paths,
                                    (int)hpctune_knob(tuner, "antithetic", 0), &value);
        hpctune_record(tuner, "error", error);
        hpctune_end(tuner);

        printf("dates %d volatility %.2f paths %d price %.3f error %.3f\n", dates, volatility,
               paths, value, error);
    }
    hpctune_close(tuner);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        price_stream(argv[1], atoi(argv[2]));
    } else if (argc == 6 && !strcmp(argv[1], "--one")) {
        double began = now(), value;
        double error =
            price(atoi(argv[2]), atof(argv[3]), atoi(argv[4]), !strcmp(argv[5], "true"), &value);
        printf("price %g error %g throughput %g\n", value, error, 1 / (now() - began));
    } else {
        fprintf(stderr, "usage: %s KB OPTIONS\n", argv[0]);
        return 2;
    }
}
