/* A job that sleeps: [STEPS=N] job MILLISECONDS_A_STEP SECONDS_OF_START_UP [FILE [MODE]]
 * It never flushes, pauses for five steps' time in every twenty, and is slow to heed SIGTERM. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct timespec due;

/* By the clock, so that a busy machine delays single steps and not the whole. */
static void work(double seconds) {
    long nanoseconds = due.tv_nsec + (long)(1e9 * seconds);
    due = (struct timespec){due.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL)) {
    }
}

static void write_checkpoint(int number) {
    sleep(100);
    _exit(number);
}

int main(int count, char **words) {
    FILE *pids = fopen("pids", "a");
    fprintf(pids, "%d\n", getpid());
    fclose(pids);
    signal(SIGTERM, write_checkpoint);
    signal(SIGUSR1, write_checkpoint);
    size_t bytes = 64 << 20;
    volatile char *memory = malloc(bytes);
    for (size_t at = 0; at < bytes; at += 4096)
        memory[at] = 1;
    FILE *log = count > 3 ? fopen(words[3], count > 4 ? words[4] : "w") : stdout;
    double step = atof(words[1]) / 1000;
    clock_gettime(CLOCK_MONOTONIC, &due);
    work(atof(words[2]));
    int steps = getenv("STEPS") ? atoi(getenv("STEPS")) : 1000000;
    for (int done = 1; done <= steps; done++) {
        work(done % 20 ? step : 6 * step);
        fprintf(log, "step %d energy %d\n", done, -done);
    }
    fprintf(log, "total energy 1\n");
}
