/* usage: traps NAME
 *
 * Correct programs that a smaller team breaks. Each also runs a plain loop, which it does not. */
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { CELLS = 40000, STEPS = 150 };
static long cells[CELLS];

__attribute__((noinline)) static void plain(void) {
#pragma omp parallel for
    for (int i = 0; i < CELLS; i++) cells[i] = (cells[i] * 31 + i) % 1013;
}

__attribute__((noinline)) static int count_team(void) {
    int size = 0;
#pragma omp parallel reduction(+ : size)
    size++;
    return size;
}

__attribute__((noinline)) static long strided_sum(int stride) {
    long sum = 0;
#pragma omp parallel reduction(+ : sum)
    for (int i = omp_get_thread_num(); i < CELLS; i += stride) sum += cells[i];
    return sum;
}

/* Every thread that the program could have is expected to overwrite its slot. */
__attribute__((noinline)) static long slot_total(void) {
    static long slots[256];
#pragma omp parallel
    {
        long own = 1;
#pragma omp for nowait
        for (int i = 0; i < CELLS; i++) own += cells[i];
        slots[omp_get_thread_num()] = own;
    }
    long total = 0;
    for (int i = 0; i < omp_get_max_threads(); i++) total += slots[i] - 1;
    return total;
}

static long carried;
#pragma omp threadprivate(carried)

__attribute__((noinline)) static void carry(void) {
#pragma omp parallel for
    for (int i = 0; i < CELLS; i++) carried += cells[i];
}

__attribute__((noinline)) static long collect(void) {
    long total = 0;
#pragma omp parallel reduction(+ : total)
    total += carried;
    return total;
}

static void meet(_Atomic int *present, int expected) {
    ++*present;
    while (*present < expected) sched_yield();
}

__attribute__((noinline)) static long meet_by_clause(void) {
    _Atomic int present = 0;
#pragma omp parallel num_threads(2)
    meet(&present, 2);
    return present;
}

__attribute__((noinline)) static long meet_all(void) {
    _Atomic int present = 0;
    int expected = omp_get_max_threads();
#pragma omp parallel
    meet(&present, expected);
    return present;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    int stride = strcmp(name, "stride") ? 0 : count_team();
    long result = 0;
    for (int step = 0; step < STEPS; step++) {
        plain();
        result += cells[step];
        if (stride) result += strided_sum(stride);
        if (!strcmp(name, "slots")) result += slot_total();
        if (!strcmp(name, "threadprivate")) carry();
        if (!strcmp(name, "clause")) result += meet_by_clause();
        if (!strcmp(name, "rendezvous")) result += meet_all();
    }
    if (!strcmp(name, "threadprivate")) result += collect();
    printf("%s %ld\n", name, result);
}
