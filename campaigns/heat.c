// A long simulation that prints its progress, for `hpctune tune`. It needs no campaign file.
//
// usage: heat [STEPS]
// Heat spreads through a square plate, by Runge and Kutta's method of fourth order. Like many
// programs, it allocates its work arrays anew in each step.
#include <stdio.h>
#include <stdlib.h>

enum { N = 400, STAGES = 4 };
typedef double Row[N];

static Row *new_plate(void) {
  Row *plate = calloc(N, sizeof *plate);
  if (!plate) {
    perror("heat");
    exit(1);
  }
  return plate;
}

// How fast each point warms. The edges stay cold.
static Row *slope(Row *u) {
  Row *change = new_plate();
  for (int i = 1; i < N - 1; i++)
    for (int j = 1; j < N - 1; j++)
      change[i][j] = u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j];
  return change;
}

static void advance(Row *to, Row *from, double time, Row *change) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) to[i][j] = from[i][j] + time * change[i][j];
}

static void step(Row *u, double dt) {
  static const double offset[STAGES] = {0, 0.5, 0.5, 1}, weight[STAGES] = {1, 2, 2, 1};
  Row *slopes[STAGES] = {slope(u)}, *guess = new_plate();
  for (int stage = 1; stage < STAGES; stage++) {
    advance(guess, u, offset[stage] * dt, slopes[stage - 1]);
    slopes[stage] = slope(guess);
  }
  for (int stage = 0; stage < STAGES; stage++) {
    advance(u, u, weight[stage] * dt / 6, slopes[stage]);
    free(slopes[stage]);
  }
  free(guess);
}

int main(int argc, char **argv) {
  int steps = argc == 2 ? atoi(argv[1]) : 1000;
  if (argc > 2 || steps < 1) {
    fprintf(stderr, "usage: %s [STEPS]\n", argv[0]);
    return 2;
  }
  printf("A plate of %d by %d points cools down.\n", N, N);
  Row *u = new_plate();
  for (int i = 1; i < N - 1; i++)
    for (int j = 1; j < N - 1; j++) u[i][j] = 100;
  for (int done = 1; done <= steps; done++) {
    step(u, 0.25);
    if (done % 25 == 0) printf("step %d of %d: %.6f degrees\n", done, steps, u[10][10]);
  }
  free(u);
  return 0;
}
