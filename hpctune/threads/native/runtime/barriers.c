#include "barriers.h"

#include "placement.h"
#include "system/symbols.h"
#include "util.h"

/* LLVM's functions have these two arguments, and libgomp's ignore them. */
typedef void (*barrier)(void *source, int thread);

/* The last ends a loop, and stands for the barrier that ends a region, which is no import. */
static const char *const NAMES[] = {"GOMP_barrier", "GOMP_loop_end", "GOMP_sections_end",
                                    "__kmpc_barrier", "__kmpc_for_static_fini"};

static THREAD_LOCAL bool is_counting;
static struct {
    _Alignas(128) atomic_uint value; /* in a cache line that no other thread reads */
} count;

/* Two primary threads may lose a count, which costs less than a locked addition. */
static inline void add_one(void) {
    unsigned value = atomic_load_explicit(&count.value, memory_order_relaxed);
    atomic_store_explicit(&count.value, value + 1, memory_order_relaxed);
}

void barriers_note_region(void) { is_counting = true, add_one(); }

unsigned barriers_passed(void) { return count.value; }

void barriers_run_body(void *body) {
    placement_at_barrier(is_counting);
    ((struct body *)body)->code(((struct body *)body)->data);
}

#define EACH_WRAPPER(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define WRAPPER_NAME(number) wrapper_##number,
#define WRAPPER(number)                                      \
    static void wrapper_##number(void *source, int thread) { \
        if (is_counting) add_one();                          \
        placement_at_barrier(is_counting);                   \
        targets[number](source, thread);                     \
    }

static _Atomic barrier targets[8];
EACH_WRAPPER(WRAPPER)
static const barrier wrappers[] = {EACH_WRAPPER(WRAPPER_NAME)};

/* NULL if all are taken. */
static barrier wrapper_for(barrier target) {
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (!targets[i]) targets[i] = target;
        if (targets[i] == target) return wrappers[i];
    }
    return NULL;
}

struct redirection {
    const void *code;
    const atomic_bool *is_loaded;
    const struct runtime *runtime;
    struct object binary;
    bool has_changed;
};

static bool redirect_import(struct import import, void *context) {
    struct redirection *redirection = context;
    const struct object *runtime = &redirection->runtime->object;
    /* One that a profiler has taken, or that is not bound yet, points elsewhere. */
    if (!object_contains(runtime, import.target)) return false;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (strcmp(import.name, NAMES[i])) continue;
        barrier wrapper = wrapper_for((barrier)import.target);
        if (wrapper && object_rebind(&redirection->binary, import, wrapper))
            redirection->has_changed = true;
    }
    return false;
}

static void redirect_imports(void *context) {
    struct redirection *redirection = context;
    runtimes_forget_unloaded();
    /* Another binary at the same address may be half relocated. */
    if (*redirection->is_loaded && redirection->runtime->is_loaded &&
        object_at(redirection->code, &redirection->binary))
        object_has_import(&redirection->binary, redirect_import, redirection);
}

bool barriers_redirect(const void *code, const atomic_bool *is_loaded,
                       const struct runtime *runtime) {
    struct redirection redirection = {.code = code, .is_loaded = is_loaded, .runtime = runtime};
    objects_hold_between_forks(redirect_imports, &redirection);
    return redirection.has_changed;
}
