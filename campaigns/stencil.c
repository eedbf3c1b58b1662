/* Solves -laplace(u) = f on the unit square by red-black successive over-relaxation.
 *
 * usage: stencil [--size N] [--sweeps S] [--omega W]
 * Prints the largest difference from the exact solution, u = sin(pi x) sin(pi y).
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef TILE
#define TILE 32
#endif

static int min(int a, int b) { return a < b ? a : b; }

/* Points of one colour depend only on the other, so the result is the same for any team. */
static void relax(int n, double u[n][n], const double wave[n], double load, double omega,
                  int colour) {
#pragma omp for collapse(2) schedule(static)
  for (int top = 1; top < n - 1; top += TILE)
    for (int left = 1; left < n - 1; left += TILE)
      for (int i = top; i < min(top + TILE, n - 1); i++)
        for (int j = left + (i + left + colour) % 2; j < min(left + TILE, n - 1); j += 2) {
          double around = u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1];
          u[i][j] += omega * (0.25 * (around + load * wave[i] * wave[j]) - u[i][j]);
        }
}

int main(int argc, char **argv) {
  int n = 256, sweeps = 1000, understood = argc % 2;
  double omega = 1.9;
  for (int at = 1; at + 1 < argc; at += 2) {
    if (!strcmp(argv[at], "--size")) n = atoi(argv[at + 1]);
    else if (!strcmp(argv[at], "--sweeps")) sweeps = atoi(argv[at + 1]);
    else if (!strcmp(argv[at], "--omega")) omega = atof(argv[at + 1]);
    else understood = 0;
  }
  if (!understood || n < 3 || sweeps < 0) {
    fprintf(stderr, "usage: %s [--size N] [--sweeps S] [--omega W]\n", argv[0]);
    return 2;
  }

  double(*u)[n] = calloc(n, sizeof *u);
  double *wave = malloc(n * sizeof *wave);
  if (!u || !wave) {
    fprintf(stderr, "a grid of size %d does not fit in memory\n", n);
    return 1;
  }
  const double pi = acos(-1), h = 1.0 / (n - 1);
  for (int i = 0; i < n; i++) wave[i] = sin(pi * i * h);

#pragma omp parallel
  for (int half = 0; half < 2 * sweeps; half++)
    relax(n, u, wave, 2 * pi * pi * h * h, omega, half % 2);

  double error = 0;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double difference = fabs(u[i][j] - wave[i] * wave[j]);
      if (!(difference <= error)) error = difference;
    }
  printf("error = %.6e\n", error);
  free(u);
  free(wave);
  return 0;
}
