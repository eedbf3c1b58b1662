/* Threads that come and go start nested regions at once, while libraries are opened and closed. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "check.h"

void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned);

static void inner(void *members) { ++*(atomic_int *)members; }

static void outer(void *members) {
    atomic_int inner_members = 0;
    GOMP_parallel(inner, &inner_members, 0, 0);
    CHECK(inner_members == 1);
    ++*(atomic_int *)members;
}

static void *start_regions(void *unused) {
    for (int step = 0; step < 25; step++) {
        atomic_int members = 0;
        GOMP_parallel(outer, &members, 0, 0);
        CHECK(members >= 1 && members <= 4);
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    }
    return unused;
}

int main(void) {
    for (int round = 0; round < 4; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, start_regions, NULL));
        for (int i = 0; i < 5; i++) CHECK(!dlclose(dlopen("libresolv.so.2", RTLD_NOW)));
        for (int i = 0; i < 4; i++) CHECK(!pthread_join(threads[i], NULL));
    }
}
