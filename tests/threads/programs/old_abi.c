/* The calls that gcc made before 4.9. */
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>

void GOMP_parallel_start(void (*)(void *), void *, unsigned);
void GOMP_parallel_loop_dynamic_start(void (*)(void *), void *, unsigned, long, long, long, long);
bool GOMP_loop_dynamic_next(long *, long *);
void GOMP_loop_end_nowait(void), GOMP_parallel_end(void);

static void count(void *threads) { __atomic_fetch_add((long *)threads, 1, __ATOMIC_RELAXED); }

static void add(void *sum) {
    for (long from, to; GOMP_loop_dynamic_next(&from, &to);)
        for (long i = from; i < to; i++) __atomic_fetch_add((long *)sum, i, __ATOMIC_RELAXED);
    GOMP_loop_end_nowait();
}

int main(void) {
    long threads = 0, sum = 0;
    GOMP_parallel_start(count, &threads, 0), count(&threads), GOMP_parallel_end();
    GOMP_parallel_loop_dynamic_start(add, &sum, 0, 1, 1001, 1, 7), add(&sum), GOMP_parallel_end();
    printf("%ld %ld\n", sum, threads);
}
