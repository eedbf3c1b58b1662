/* usage: pipeline STEPS
 *
 * Gauss-Seidel sweeps, in which each thread waits for its neighbour's row in a loop of its own, as
 * wavefront solvers do. Ordinary loops with barriers lie between them. It prints a sum that is the
 * same for any team. */
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 24, COLUMNS = 8000, MOST_THREADS = 1024, AHEAD = 2, PASSES = 8 };
static double grid[ROWS + 2][COLUMNS + 2];
static struct {
    _Alignas(128) atomic_long rows;
} done[MOST_THREADS];

static void sweep(long step) {
    int thread = omp_get_thread_num(), team = omp_get_num_threads();
    for (int row = 1; row <= ROWS; row++) {
        long number = step * ROWS + row;
        while (thread > 0 && done[thread - 1].rows < number) continue;
        while (thread < team - 1 && done[thread + 1].rows < number - AHEAD) continue;
        for (int i = 1 + COLUMNS * thread / team; i <= COLUMNS * (thread + 1) / team; i++)
            grid[row][i] = (grid[row][i - 1] + grid[row - 1][i] + grid[row][i] + i % 5) / 3.1;
        done[thread].rows = number;
    }
}

static void damp(void) {
#pragma omp for
    for (int i = 1; i <= COLUMNS; i++)
        for (int row = 1; row <= ROWS; row++) grid[row][i] *= 0.999;
}

int main(int argc, char **argv) {
    if (argc != 2 || omp_get_max_threads() > MOST_THREADS) return 2;
    long steps = atol(argv[1]);
#pragma omp parallel
    for (long step = 0; step < steps; step++) {
        sweep(step);
#pragma omp barrier
        for (int pass = 0; pass < PASSES; pass++) damp();
    }
    double sum = 0;
    for (int i = 1; i <= COLUMNS; i++) sum += grid[ROWS][i];
    return printf("%.17g\n", sum) < 0;
}
