/* OpenBLAS inside a region. Where it finds itself alone, it counts on a whole team. */
#include <stdio.h>
#include <stdlib.h>

void cblas_dgemm(int, int, int, int, int, int, double, double *, int, double *, int, double,
                 double *, int);

int main(void) {
    enum { N = 300, ROW_MAJOR = 101, AS_IT_IS = 111 };
    double sum = 0;
    for (int round = 0; round < 4; round++) {
#pragma omp parallel for reduction(+ : sum)
        for (int block = 0; block < 2; block++) {
            double *ones = calloc(2 * N * N, sizeof *ones), *product = ones + N * N;
            for (int i = 0; i < N * N; i++) ones[i] = 1;
            cblas_dgemm(ROW_MAJOR, AS_IT_IS, AS_IT_IS, N, N, N, 1, ones, N, ones, N, 0, product, N);
            sum += product[N * N - 1];
            free(ones);
        }
    }
    printf("%g\n", sum);
}
