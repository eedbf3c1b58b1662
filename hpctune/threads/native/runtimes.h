/* The OpenMP runtimes of this process. */
#pragma once
#include "spinning.h"

struct runtime {
    struct runtime *next;
    struct object object;
    struct spin_limit spin_limit;
    int (*max_threads)(void), (*active_level)(void), (*nesting)(void);
    bool is_llvm, binds_threads;
    int thread_limit, processors;
};

/* The one that holds this address, or NULL if that is none that we know how to ask. It stays
 * loaded from then on. Takes the loader's lock. */
struct runtime *runtime_at(const void *address);
bool runtime_allows_nesting(const struct runtime *runtime);

void runtimes_set_spinning(bool may_spin);
void runtimes_forked(void);
