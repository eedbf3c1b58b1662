/* A stand-in for libgomp that the thread sanitizer can see into. */
#include <pthread.h>
#include <stddef.h>

static _Thread_local int level;

struct job {
    void (*code)(void *);
    void *data;
    int level;
};

static void *member(void *argument) {
    const struct job *job = argument;
    int before = level;
    level = job->level;
    job->code(job->data);
    level = before;
    return NULL;
}

void GOMP_parallel(void (*code)(void *), void *data, unsigned threads, unsigned flags) {
    pthread_t others[4];
    if (!threads) threads = level ? 1 : 4;
    struct job job = {code, data, level + (threads > 1)};
    for (unsigned i = 1; i < threads; i++) pthread_create(&others[i], NULL, member, &job);
    member(&job);
    for (unsigned i = 1; i < threads; i++) pthread_join(others[i], NULL);
}

void GOMP_single_copy_start(void) {}
int omp_get_active_level(void) { return level; }
int omp_get_max_threads(void) { return 4; }
int omp_get_dynamic(void) { return 0; }
int omp_get_max_active_levels(void) { return 1; }
int omp_get_num_procs(void) { return 4; }
int omp_get_thread_limit(void) { return 4; }

/* As libgomp's, for the library to find. */
unsigned long long spin_count, crowded_spin_count;
__attribute__((constructor)) static void initialise(void) {
    spin_count = 300000, crowded_spin_count = 100;
}
