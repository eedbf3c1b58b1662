/* Each item is done once only if the runtime that starts the team also numbers its threads. */
#include <omp.h>

#ifndef ITEMS
#define ITEMS 1000
#endif

int last_team;

long count_items(void) {
    long done = 0, seen = 0;
#pragma omp parallel
    {
#pragma omp master
        last_team = omp_get_num_threads();
#pragma omp for
        for (int i = 0; i < ITEMS; i++) __atomic_fetch_add(&done, 1, __ATOMIC_RELAXED);
#pragma omp master
        seen = __atomic_load_n(&done, __ATOMIC_RELAXED); /* all, if the loop's barrier held */
    }
    return seen == done ? done : -1;
}

#ifdef EAGER
__attribute__((constructor)) static void on_loading(void) { count_items(); }
#endif
