/* All that the library exports. No thread starts, and nothing changes, until one is called. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "output/trace.h"
#include "runtime/barriers.h"
#include "runtime/placement.h"
#include "sensing/monitor.h"
#include "system/libc.h"
#include "teams.h"
#include "util.h"

#define EXPORT __attribute__((visibility("default")))
#define UNWRAP(...) __VA_ARGS__
#define REAL(region, name)                                                                    \
    ((__typeof__(&name))required(region->binary->binding.entries[ENTRY_##name], ENTRY_##name, \
                                 #name))

/* For a program with no runtime, whose weak reference to GOMP_parallel now resolves to our hook. */
static void run_serially(void (*code)(void *), void *data, unsigned threads, unsigned flags) {
    code(data);
}

static void *required(void *function, enum entry entry, const char *name) {
    if (function) return function;
    if (entry == ENTRY_GOMP_parallel) return run_serially;
    fprintf(stderr, "hpctune: no OpenMP runtime in this process has %s\n", name);
    _exit(127); /* as the loader does */
}

/* gcc passes the num_threads clause as an argument, which is 0 without one. */

#define GNU_REGION(name, parameters, arguments)                                              \
    EXPORT void name(void (*code)(void *), void *data, unsigned clause, UNWRAP parameters) { \
        struct team team = {.region = region_at(code, ABI_GNU), .clause = (int)clause};      \
        if (team_begin(&team)) clause = (unsigned)team.threads;                              \
        struct body body = {code, data};                                                     \
        if (placement_is_watched()) code = barriers_run_body, data = &body;                  \
        REAL(team.region, name)(code, data, clause, UNWRAP arguments);                       \
        team_end(&team);                                                                     \
    }
#define GNU_LOOP(schedule)                                                    \
    GNU_REGION(GOMP_parallel_loop_##schedule,                                 \
               (long start, long end, long step, long chunk, unsigned flags), \
               (start, end, step, chunk, flags))
#define GNU_RUNTIME_LOOP(schedule)                                                               \
    GNU_REGION(GOMP_parallel_loop_##schedule, (long start, long end, long step, unsigned flags), \
               (start, end, step, flags))

GNU_REGION(GOMP_parallel, (unsigned flags), (flags))
GNU_REGION(GOMP_parallel_sections, (unsigned count, unsigned flags), (count, flags))
GNU_LOOP(static)
GNU_LOOP(dynamic)
GNU_LOOP(guided)
GNU_LOOP(nonmonotonic_dynamic)
GNU_LOOP(nonmonotonic_guided)
GNU_RUNTIME_LOOP(runtime)
GNU_RUNTIME_LOOP(nonmonotonic_runtime)
GNU_RUNTIME_LOOP(maybe_nonmonotonic_runtime)

EXPORT unsigned GOMP_parallel_reductions(void (*code)(void *), void *data, unsigned clause,
                                         unsigned flags) {
    struct team team = {.region = region_at(code, ABI_GNU), .clause = (int)clause};
    if (team_begin(&team)) clause = (unsigned)team.threads;
    unsigned threads = REAL(team.region, GOMP_parallel_reductions)(code, data, clause, flags);
    team_end(&team);
    return threads;
}

/* Before gcc 4.9, the call returned while the region still ran. */

#define OLD_GNU_REGION(name, parameters, arguments)                                         \
    EXPORT void name(void (*code)(void *), void *data, unsigned clause UNWRAP parameters) { \
        struct team team = {                                                                \
            .region = region_at(code, ABI_GNU), .clause = (int)clause, .has_no_end = true}; \
        if (team_begin(&team)) clause = (unsigned)team.threads;                             \
        REAL(team.region, name)(code, data, clause UNWRAP arguments);                       \
    }
#define OLD_GNU_LOOP(schedule)                            \
    OLD_GNU_REGION(GOMP_parallel_loop_##schedule##_start, \
                   (, long start, long end, long step, long chunk), (, start, end, step, chunk))

OLD_GNU_REGION(GOMP_parallel_start, (), ())
OLD_GNU_REGION(GOMP_parallel_sections_start, (, unsigned count), (, count))
OLD_GNU_REGION(GOMP_parallel_loop_runtime_start, (, long start, long end, long step),
               (, start, end, step))
OLD_GNU_LOOP(static)
OLD_GNU_LOOP(dynamic)
OLD_GNU_LOOP(guided)

/* clang passes the clause in a call of its own, just before the region's. If an `if` clause then
 * skips that call, the next region is taken to have a clause, and merely keeps its size. */

static THREAD_LOCAL int pushed_clause;

#define LLVM_CLAUSE(name, size, parameters, arguments)                          \
    EXPORT void name(void *source, int thread, UNWRAP parameters) {             \
        struct region *site = region_at(__builtin_return_address(0), ABI_LLVM); \
        pushed_clause = size;                                                   \
        REAL(site, name)(source, thread, UNWRAP arguments);                     \
    }

LLVM_CLAUSE(__kmpc_push_num_threads, size, (int size), (size))
LLVM_CLAUSE(__kmpc_push_num_threads_strict, size, (int size, int severity, const char *message),
            (size, severity, message))
LLVM_CLAUSE(__kmpc_push_num_threads_list, sizes[0], (unsigned count, int *sizes), (count, sizes))
LLVM_CLAUSE(__kmpc_push_num_threads_list_strict, sizes[0],
            (unsigned count, int *sizes, int severity, const char *message),
            (count, sizes, severity, message))

int __kmpc_global_thread_num(void *source);
void call_with(void *function, void *const *words, size_t count);

EXPORT void __kmpc_fork_call(void *source, int count, void *code, ...) {
    void *words[count + 8];
    words[0] = source, words[1] = (void *)(intptr_t)count, words[2] = code;
    va_list shared;
    va_start(shared, code);
    for (int i = 0; i < count; i++) words[3 + i] = va_arg(shared, void *);
    va_end(shared);

    struct team team = {.region = region_at(code, ABI_LLVM), .clause = pushed_clause};
    pushed_clause = 0;
    if (team_begin(&team)) {
        int thread = REAL(team.region, __kmpc_global_thread_num)(source);
        REAL(team.region, __kmpc_push_num_threads)(source, thread, team.threads);
    }
    call_with(REAL(team.region, __kmpc_fork_call), words, (size_t)count + 3);
    team_end(&team);
}

EXPORT int dlclose(void *handle) {
    int result = real_dlclose(handle);
    regions_forget_unloaded();
    runtimes_forget_unloaded();
    return result;
}

__attribute__((destructor)) static void at_exit(void) { trace_end(), monitor_summarise(); }

/* gcc's address sanitizer aborts if any library is loaded before it, unless told not to. */
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
