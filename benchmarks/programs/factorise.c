/* usage: factorise STEPS
 *
 * LU factorisations by LAPACK, for linking with OpenBLAS's OpenMP build. */
#include <stdio.h>
#include <stdlib.h>

enum { N = 600 };
void dgetrf_(const int *, const int *, double *, const int *, int *, int *);

int main(int argc, char **argv) {
    static double matrix[N * N];
    int pivots[N], n = N, status = argc != 2;
    for (long step = 0; !status && step < atol(argv[1]); step++) {
        for (long i = 0; i < N * N; i++)
            matrix[i] = (i * i + step) % 1009 + 1e4 * (i % (N + 1) == 0);
        dgetrf_(&n, &n, matrix, &n, pivots, &status);
    }
    printf("%.9g\n", matrix[N * N - 1]);
    return status;
}
