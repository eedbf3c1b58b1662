/* usage: spin one|many STOP_FILE
 *
 * Works in one long region with barriers, or in many regions, until the file exists. Ten times a
 * second it prints how often its threads went to sleep, how many waits it had, and its team. */
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static long waits;

static void work(void) {
    double end = omp_get_wtime() + (omp_get_thread_num() ? 20e-6 : 200e-6);
    while (omp_get_wtime() < end) continue;
}

static int is_over(const char *stop_file, int team) {
    static double due;
    static long slept;
    waits++;
    if (omp_get_wtime() < due) return 0;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld %ld %d\n", usage.ru_nvcsw - slept, waits, team);
    fflush(stdout);
    due = omp_get_wtime() + 0.1, slept = usage.ru_nvcsw, waits = 0;
    return !access(stop_file, F_OK);
}

int main(int argc, char **argv) {
    int stop = argc != 3, team = 0;
    if (!stop && !strcmp(argv[1], "one")) {
#pragma omp parallel
        while (!stop) {
            work();
#pragma omp barrier
#pragma omp single
            stop = is_over(argv[2], omp_get_num_threads());
        }
    }
    while (!stop) {
#pragma omp parallel
        {
            work();
#pragma omp master
            team = omp_get_num_threads();
        }
        stop = is_over(argv[2], team);
    }
}
