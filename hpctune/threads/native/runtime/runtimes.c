#include "runtimes.h"

#include <pthread.h>
#include <stdlib.h>

#include "settings/settings.h"
#include "system/symbols.h"
#include "util.h"

static struct runtime *_Atomic runtimes;
static atomic_bool may_spin = true;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for adding one */

typedef int (*query)(void);

static void apply_spinning(void *unused) {
    runtimes_forget_unloaded();
    for (struct runtime *runtime = runtimes; runtime; runtime = runtime->next)
        if (runtime->is_loaded) spin_limit_apply(&runtime->spin_limit, may_spin);
}

static struct runtime *register_runtime(const struct runtime *described, query get_blocktime) {
    pthread_mutex_lock(&lock);
    struct runtime *runtime = runtimes;
    while (runtime && !(runtime->is_loaded && runtime->object.headers == described->object.headers))
        runtime = runtime->next;
    if (!runtime && (runtime = malloc(sizeof *runtime))) {
        *runtime = *described;
        if (settings()->policy->adapts_waiting)
            runtime->spin_limit = spin_limit_find(&runtime->object, get_blocktime);
        runtime->next = runtimes;
        runtimes = runtime;
    }
    pthread_mutex_unlock(&lock);
    objects_hold(apply_spinning, NULL);
    return runtime;
}

struct runtime *runtime_in(const struct object *object) {
    query get_blocktime = (query)object_function(object, "kmp_get_blocktime");
    query processors = (query)object_function(object, "omp_get_num_procs");
    query binding = (query)object_function(object, "omp_get_proc_bind");
    struct runtime runtime = {
        .object = *object,
        .is_loaded = true,
        .is_gnu = !get_blocktime,
        .max_threads = (query)object_function(object, "omp_get_max_threads"),
        .thread_limit = (query)object_function(object, "omp_get_thread_limit"),
        .active_level = (query)object_function(object, "omp_get_active_level"),
        .max_active_levels = (query)object_function(object, "omp_get_max_active_levels"),
        .dynamic = (query)object_function(object, "omp_get_dynamic"),
        /* libomp warns of this call, and libgomp before gcc 11 has no other way to tell. */
        .nested = get_blocktime ? NULL : (query)object_function(object, "omp_get_nested"),
    };
    if (!processors || !runtime.max_threads || !runtime.thread_limit || !runtime.active_level ||
        !runtime.max_active_levels || !runtime.dynamic)
        return NULL;
    runtime.processors = processors();
    runtime.binds_threads = binding && binding();
    runtime.may_move_threads =
        !runtime.binds_threads && !is_set("OMP_PROC_BIND") && !is_set("KMP_AFFINITY");
    return register_runtime(&runtime, get_blocktime);
}

bool runtime_allows_nesting(const struct runtime *runtime) {
    return runtime->max_active_levels() > 1 && (!runtime->nested || runtime->nested());
}

bool runtime_picks_sizes(const struct runtime *runtime) {
    return runtime->dynamic() || runtime->max_active_levels() < 1;
}

bool runtime_can_switch_waiting(const struct runtime *runtime, int team) {
    return runtime->spin_limit.variable && !(runtime->is_gnu && team > runtime->processors);
}

void runtimes_set_spinning(bool spinning) {
    may_spin = spinning;
    objects_hold_between_forks(apply_spinning, NULL);
}

void runtimes_forget_unloaded(void) {
    for (struct runtime *runtime = runtimes; runtime; runtime = runtime->next) {
        struct object now;
        if (runtime->is_loaded &&
            (!object_at(runtime->max_threads, &now) || now.headers != runtime->object.headers ||
             now.path != runtime->object.path))
            runtime->is_loaded = false;
    }
}

/* Without the loader's list, whose lock another thread may have held at the fork. */
void runtimes_forked(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (atomic_exchange(&may_spin, true)) return;
    for (struct runtime *runtime = runtimes; runtime; runtime = runtime->next)
        if (runtime->is_loaded) spin_limit_apply(&runtime->spin_limit, true);
}
