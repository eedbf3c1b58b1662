/* usage: mpirun hybrid STEPS
 *
 * Each rank smooths its part of a ring with a team, and then waits for its neighbours' edges in MPI,
 * which spins. Rank 0 prints a sum. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 100000, PASSES = 4 };
static double cells[2][CELLS + 2];

static void smooth(void) {
#pragma omp parallel
    for (int pass = 0; pass < PASSES; pass++) {
        const double *from = cells[pass % 2];
#pragma omp for
        for (int i = 1; i <= CELLS; i++)
            cells[1 - pass % 2][i] = (from[i - 1] + from[i] + from[i + 1] + i % 5) / 3.1;
    }
}

static void exchange(double *edge, int to, double *halo, int from) {
    MPI_Sendrecv(edge, 1, MPI_DOUBLE, to, 0, halo, 1, MPI_DOUBLE, from, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int support, rank, ranks;
    if (argc != 2) return 2;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &support);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    for (long step = atol(argv[1]); step > 0; step--) {
        smooth();
        exchange(&cells[0][1], left, &cells[0][CELLS + 1], right);
        exchange(&cells[0][CELLS], right, &cells[0][0], left);
    }
    double sum = 0;
    for (int i = 1; i <= CELLS; i++) sum += cells[0][i];
    if (!rank) printf("%.17g\n", sum);
    return MPI_Finalize();
}
