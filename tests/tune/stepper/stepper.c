/* A stand-in for a simulation, which sleeps through its steps.

   stepper STEPS [--mode MODE] [--hours LIMIT] [--read] [--exit STATUS] [WORD...]

   A step takes 4 ms, or half of that in any mode but "slow", with two threads, or with the
   allocator's setting. Mode "greedy" takes a quarter, and leaks. Mode "broken" fails at once, and
   so does any other while $BREAK_IN_REAL_RUN is set outside a trial. With $SURVIVES, it prints a
   line for SIGUSR1, and stops if it is the real run. */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *variable(const char *name) { return getenv(name) ? getenv(name) : ""; }

static void warned(int number) {
    if (write(1, "warned\n", 7) > 0 && !*variable("HPCTUNE_TUNING")) _exit(0);
}

int main(int count, char **words) {
    const char *mode = "slow";
    int steps = atoi(words[1]), status = 0, is_first = !atoi(variable("SLURM_PROCID"));
    char input[256] = "";
    if (*variable("SURVIVES")) signal(SIGUSR1, warned);
    for (int at = 2; at < count; at++) {
        if (!strcmp(words[at], "--mode")) mode = words[++at];
        else if (!strcmp(words[at], "--exit")) status = atoi(words[++at]);
        else if (!strcmp(words[at], "--read") && is_first && scanf("%255[^\n]", input) != 1) return 9;
    }
    int is_slow = !strcmp(mode, "slow"), is_trial = *variable("HPCTUNE_TUNING");
    if (!strcmp(mode, "broken") || (!is_slow && !is_trial && *variable("BREAK_IN_REAL_RUN"))) {
        fprintf(stderr, "mode %s does not work\n", mode);
        return 4;
    }
    long nanoseconds = 4000000;
    if (!is_slow || *variable("MALLOC_TRIM_THRESHOLD_") || atoi(variable("OMP_NUM_THREADS")) == 2)
        nanoseconds = strcmp(mode, "greedy") ? 2000000 : 1000000;
    FILE *log = fopen("runs.log", "a");
    for (int at = 1; at < count; at++) fprintf(log, "%s ", words[at]);
    fprintf(log, "| %s %s %s\n", variable("SLURMD_NODENAME"), variable("OMP_NUM_THREADS"), input);
    fclose(log);
    if (!is_trial && *variable("REAL_STEPS")) steps = atoi(variable("REAL_STEPS"));

    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int step = 1; step <= steps; step++) {
        due.tv_sec += (due.tv_nsec + nanoseconds) / 1000000000;
        due.tv_nsec = (due.tv_nsec + nanoseconds) % 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        if (!strcmp(mode, "greedy")) memset(malloc(20000), 1, 20000);
        if (is_first && step % 5 == 0) printf("step %d\n", step);
    }
    return status;
}
