/* Two threads each run a team of two for a second. */
#include <omp.h>
#include <pthread.h>

static void *work(void *unused) {
    for (double end = omp_get_wtime() + 1; omp_get_wtime() < end;) {
#pragma omp parallel num_threads(2)
        for (volatile int i = 0; i < 1000000; i++) continue;
    }
    return unused;
}

int main(void) {
    pthread_t other;
    return pthread_create(&other, NULL, work, NULL) || work(NULL) || pthread_join(other, NULL);
}
