/* Computes for as many seconds as its argument says, with OpenMP and MPI if it is built so. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int MPI_Init(int *, char ***), MPI_Finalize(void);

int main(int count, char **words) {
#ifdef WITH_MPI
    MPI_Init(&count, &words);
#endif
    puts("started");
    fflush(stdout);
    for (time_t end = time(NULL) + (count > 1 ? atoi(words[1]) : 0); time(NULL) < end;) {
#pragma omp parallel
        for (volatile int step = 0; step < 3000000; step++) continue;
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
