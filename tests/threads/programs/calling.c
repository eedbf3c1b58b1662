/* One region, which calls two functions of its own and one of the C library. */
#include <stdlib.h>

static double values[1000];

__attribute__((noinline)) double inner(int i) { return i % 3 ? values[i] : atof("1.5"); }

__attribute__((noinline)) double outer(int i) { return inner(i) * inner(i) + 1; }

__attribute__((noinline)) double never(int i) { return values[i] / 7; }

int main(void) {
#pragma omp parallel for
    for (int i = 0; i < 1000; i++) values[i] = outer(i);
    return never(1) < 0;
}
