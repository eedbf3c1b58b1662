/* Every way to start a region. Prints sums that no team size changes, and then the sizes. */
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#define PRAGMA(text) _Pragma(#text)
static _Atomic long sum;
static _Atomic int widest;

static void note(long value) {
    int size = omp_get_num_threads(), known = widest;
    while (size > known && !atomic_compare_exchange_weak(&widest, &known, size)) continue;
    sum += value;
}

static void show(const char *name) {
    printf("%s %ld %d\n", name, (long)sum, (int)widest);
    sum = 0;
    widest = 0;
}

#define LOOP(...)                                      \
    PRAGMA(omp parallel for schedule(__VA_ARGS__))     \
    for (long i = 3; i < 1000; i += 7) note(i);        \
    show("loop")

static void *own_regions(void *unused) {
    for (int step = 0; step < 200; step++) {
#pragma omp parallel for
        for (int i = 0; i < 100; i++) note(i);
    }
    return unused;
}

int main(int argc, char **argv) {
    long total = 0;
#ifdef __clang__
    /* Only libomp has helper threads. After other regions, its release 14 often aborts here. */
#pragma omp target nowait map(tofrom : total)
    total++;
#pragma omp taskwait
    sum = total;
    show("helper_threads");
#endif

    LOOP(static, 5);
    LOOP(dynamic, 3);
    LOOP(guided, 2);
    LOOP(runtime);
    LOOP(monotonic : dynamic, 3);
    LOOP(monotonic : guided, 2);
    LOOP(monotonic : runtime);
    LOOP(nonmonotonic : runtime);

#pragma omp parallel sections
    {
#pragma omp section
        note(1);
#pragma omp section
        note(20);
#pragma omp section
        note(300);
    }
    show("sections");

#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 200; i++) {
#pragma omp task
        note(i);
    }
    show("tasks");

    total = 0;
#pragma omp parallel reduction(task, + : total)
#pragma omp single
    for (int i = 0; i < 50; i++) {
#pragma omp task in_reduction(+ : total)
        total += i, note(0);
    }
    sum = total;
    show("task_reduction");

#pragma omp parallel for num_threads(3)
    for (int i = 0; i < 100; i++) note(i);
    show("clause");

#pragma omp parallel for if (argc > 9)
    for (int i = 0; i < 100; i++) note(i);
    show("if");

#pragma omp parallel for
    for (int i = 0; i < 10; i++) {
#pragma omp parallel for
        for (int j = 0; j < 10; j++) note(i * j);
#pragma omp parallel for num_threads(2)
        for (int j = 0; j < 10; j++) note(i + j);
    }
    show("nested");

    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, own_regions, argv);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    show("pthreads");
}
