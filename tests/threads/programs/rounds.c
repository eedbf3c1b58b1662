/* usage: rounds SECONDS [FILE]
 *
 * Starts regions of a fixed amount of work for that long. Then FILE replaces stderr. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    for (double end = omp_get_wtime() + atof(argv[1]); omp_get_wtime() < end;) {
#pragma omp parallel
        for (volatile int i = 0; i < 1000000; i++) continue;
    }
    return argc > 2 && !freopen(argv[2], "w", stderr);
}
