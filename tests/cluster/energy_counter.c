/* Preloaded into Slurm's daemons, it gives their pm_counters plugin a node that draws 300 W. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define FOLDER "/sys/cray/pm_counters/"
#define WATTS 300

FILE *fopen(const char *path, const char *mode) {
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    if (strncmp(path, FOLDER, strlen(FOLDER)) != 0)
        return real(path, mode);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    FILE *file = tmpfile();
    if (strcmp(path, FOLDER "energy") == 0)
        fprintf(file, "%.0f J\n", WATTS * (now.tv_sec + now.tv_nsec / 1e9));
    else
        fprintf(file, "%d W\n", WATTS);
    rewind(file);
    return file;
}
