/* usage: rounds SECONDS
 *
 * Starts regions of a fixed amount of work for that long. */
#include <omp.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    for (double end = omp_get_wtime() + atof(argv[argc - 1]); omp_get_wtime() < end;) {
#pragma omp parallel
        for (volatile int i = 0; i < 1000000; i++) continue;
    }
}
