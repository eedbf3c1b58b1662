/* Writes a timing, a sum whose rounding depends on the team, and a file that a smaller team gets
 * wrong. It reads a scale from its input. */
#include <omp.h>
#include <stdio.h>

int main(void) {
    double scale = 1, parts[256] = {0}, sum = 0;
    if (scanf("%lf", &scale) != 1) scale = 1;
#pragma omp parallel for
    for (int i = 1; i <= 100000; i++) parts[omp_get_thread_num()] += scale / i;
    for (int i = 0; i < 256; i++) sum += parts[i];
    printf("took %.9f s\nsum = %.17g\n", omp_get_wtime(), sum);

    int present = 0;
#pragma omp parallel reduction(+ : present)
    present++;
    FILE *file = fopen("team.out", "w");
    fprintf(file, "scale %g, threads %d\n", scale, present);
    return fclose(file);
}
