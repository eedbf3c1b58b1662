/* usage: stepping KB STEPS same|changing
 *
 * Takes empty steps, and prints the seconds that each cost and the process's resident pages
 * after a tenth of them and at the end. */
#include <hpctune.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static long resident_pages(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) exit(1);
    return fclose(file), pages;
}

int main(int argc, char **argv) {
    hpctune *tuner = argc == 4 ? hpctune_open(argv[1]) : NULL;
    if (!tuner) return 2;
    long steps = atol(argv[2]), is_changing = !strcmp(argv[3], "changing"), early = 0;
    double began = now();
    for (long step = 0; step < steps; step++) {
        hpctune_input(tuner, "n", is_changing ? 800 + 600 * drand48() : 1000);
        if (hpctune_begin(tuner) < 0) return 1;
        double a = hpctune_knob(tuner, "a", 0), b = hpctune_knob(tuner, "b", 0);
        hpctune_record(tuner, "error", (0.9 + 0.2 * drand48()) / (a * b));
        hpctune_end(tuner);
        if (step == steps / 10) early = resident_pages();
    }
    printf("%g %ld %ld\n", (now() - began) / (double)steps, early, resident_pages());
    hpctune_close(tuner);
}
