/* usage: process NAME
 *
 * What programs do around their regions. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef LOCAL_BYTES
#define LOCAL_BYTES 8
#endif
static char local[LOCAL_BYTES];
#pragma omp threadprivate(local)

static long work(double seconds) {
    long sum;
    double end = omp_get_wtime() + seconds;
    do {
        sum = 0;
#pragma omp parallel for reduction(+ : sum)
        for (int i = 0; i < 1000; i++) sum += i + ((volatile char *)local)[0];
    } while (omp_get_wtime() < end);
    return sum;
}

static void fork_and_work(void) {
    if (!fork()) {
        omp_set_num_threads(1); /* libgomp's teams do not survive a fork */
        printf("child %ld\n", work(0.05));
        exit(0);
    }
    int status;
    wait(&status);
    printf("status %d\n", status);
}

static void wait_for_signal(void) {
    sigset_t wanted;
    int number;
    sigemptyset(&wanted), sigaddset(&wanted, SIGUSR1);
#pragma omp parallel num_threads(omp_get_max_threads())
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    kill(getpid(), SIGUSR1);
    usleep(50000);
    sigwait(&wanted, &number);
    printf("signal %d\n", number);
}

static void reopen_descriptors(void) {
    for (int file = 3; file < 1024; file++) close(file);
    int strays = 0;
    for (double end = omp_get_wtime() + 0.3; omp_get_wtime() < end;) {
        int file = open("/dev/null", O_RDONLY);
        strays += file != 3;
        close(file);
    }
    printf("strays %d\n", strays);
}

static void print_peak(void) {
    char line[256];
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM", 5) || !strncmp(line, "VmPeak", 6)) fputs(line, stdout);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    setbuf(stdout, NULL);
    printf("before %ld\n", work(0.05));
    if (!strcmp(name, "fork")) fork_and_work();
    if (!strcmp(name, "exec")) execl(argv[0], argv[0], "fork", NULL);
    if (!strcmp(name, "signal")) wait_for_signal();
    if (!strcmp(name, "descriptors")) reopen_descriptors();
    if (!strcmp(name, "clearenv")) clearenv();
    if (!strcmp(name, "peak")) print_peak();
    if (!strcmp(name, "pthread_exit")) pthread_exit(NULL);
    printf("after %ld\n", work(0.05));
    return strcmp(name, "exit") ? 0 : 7;
}
