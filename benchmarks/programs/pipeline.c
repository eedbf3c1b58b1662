/* usage: pipeline one|many STEPS
 *
 * Gauss-Seidel sweeps, in which each thread waits for its neighbour's row in a loop of its own, as
 * wavefront solvers do. Ordinary loops lie between them. It is one region with barriers, or
 * many long regions with none inside. It prints a sum that is the same for any team. */
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 24, COLUMNS = 8000, MOST_THREADS = 1024, AHEAD = 2, PASSES = 8, BATCH = 8 };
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
#pragma omp for schedule(static) nowait
    for (int i = 1; i <= COLUMNS; i++)
        for (int row = 1; row <= ROWS; row++) grid[row][i] *= 0.999;
}

static void in_one_region(long steps) {
#pragma omp parallel
    for (long step = 0; step < steps; step++) {
        sweep(step);
#pragma omp barrier
        for (int pass = 0; pass < PASSES; pass++) {
            damp();
#pragma omp barrier
        }
    }
}

static void in_many_regions(long steps) {
    for (long first = 0; first < steps; first += BATCH) {
        for (int thread = 0; thread < MOST_THREADS; thread++) done[thread].rows = first * ROWS;
#pragma omp parallel
        for (long step = first; step < first + BATCH; step++) sweep(step);
        for (int region = 0; region < PASSES / 2; region++) {
#pragma omp parallel
            for (int pass = 0; pass < 2 * BATCH; pass++) damp();
        }
    }
}

int main(int argc, char **argv) {
    if (argc != 3 || omp_get_max_threads() > MOST_THREADS) return 2;
    (strcmp(argv[1], "one") ? in_many_regions : in_one_region)(atol(argv[2]));
    double sum = 0;
    for (int i = 1; i <= COLUMNS; i++) sum += grid[ROWS][i];
    return printf("%.17g\n", sum) < 0;
}
