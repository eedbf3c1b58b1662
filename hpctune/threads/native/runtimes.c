#include "runtimes.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "settings.h"

static struct runtime *runtimes;
static bool may_spin = true;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

typedef int (*query)(void);

static int answer(void *handle, const char *name, int otherwise) {
    query ask = (query)dlsym(handle, name);
    return ask ? ask() : otherwise;
}

static struct runtime *enlist(const struct runtime *described, query get_blocktime) {
    pthread_mutex_lock(&lock);
    struct runtime *runtime = runtimes;
    while (runtime && runtime->object.base != described->object.base) runtime = runtime->next;
    if (!runtime && (runtime = malloc(sizeof *runtime))) {
        *runtime = *described;
        if (settings()->policy->adapts_waiting)
            runtime->spin_limit = spin_limit_find(&runtime->object, get_blocktime);
        spin_limit_apply(&runtime->spin_limit, may_spin);
        runtime->next = runtimes;
        __atomic_store_n(&runtimes, runtime, __ATOMIC_RELEASE); /* a fork may copy it any time */
    }
    pthread_mutex_unlock(&lock);
    return runtime;
}

struct runtime *runtime_at(const void *address) {
    struct runtime runtime = {0};
    if (!object_at(address, &runtime.object) || !*runtime.object.path) return NULL;
    void *handle = dlopen(runtime.object.path, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) return NULL;
    query get_blocktime = (query)dlsym(handle, "kmp_get_blocktime");
    runtime.is_llvm = get_blocktime;
    runtime.max_threads = (query)dlsym(handle, "omp_get_max_threads");
    runtime.active_level = (query)dlsym(handle, "omp_get_active_level");
    /* libomp complains of the older call, and before gcc 11 the newer does not tell. */
    runtime.nesting =
        (query)dlsym(handle, runtime.is_llvm ? "omp_get_max_active_levels" : "omp_get_nested");
    runtime.processors = answer(handle, "omp_get_num_procs", 0);
    runtime.thread_limit = answer(handle, "omp_get_thread_limit", 0);
    runtime.binds_threads = answer(handle, "omp_get_proc_bind", 0);
    dlerror();
    bool is_whole = runtime.max_threads && runtime.active_level && runtime.nesting &&
                    runtime.processors > 0 && runtime.thread_limit > 0;
    return is_whole ? enlist(&runtime, get_blocktime) : NULL;
}

bool runtime_allows_nesting(const struct runtime *runtime) {
    return runtime->nesting() > (runtime->is_llvm ? 1 : 0);
}

void runtimes_set_spinning(bool spinning) {
    pthread_mutex_lock(&lock);
    may_spin = spinning;
    for (struct runtime *runtime = runtimes; runtime; runtime = runtime->next)
        spin_limit_apply(&runtime->spin_limit, spinning);
    pthread_mutex_unlock(&lock);
}

void runtimes_forked(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    runtimes_set_spinning(true);
}
