/* The OpenMP runtimes of this process. */
#pragma once
#include <stdatomic.h>

#include "spinning.h"

struct runtime {
    struct runtime *next;
    struct object object;
    atomic_bool is_loaded;
    struct spin_limit spin_limit;
    int (*max_threads)(void), (*thread_limit)(void), (*active_level)(void);
    int (*max_active_levels)(void), (*dynamic)(void), (*nested)(void);
    bool binds_threads, may_move_threads, is_gnu;
    int processors;
};

/* NULL if this is none that we know how to ask. */
struct runtime *runtime_in(const struct object *object);
bool runtime_allows_nesting(const struct runtime *runtime);
/* Whether the runtime may give an outermost team fewer threads than it reports. */
bool runtime_picks_sizes(const struct runtime *runtime);
/* libgomp has another spin count, which is short, for more threads than processors. */
bool runtime_can_switch_waiting(const struct runtime *runtime, int team);

void runtimes_set_spinning(bool may_spin);
void runtimes_forget_unloaded(void);
void runtimes_forked(void);
