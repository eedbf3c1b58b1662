#include "spinning.h"

#include <limits.h>

#include "util.h"

enum { GOMP_SPINS = 300000, GOMP_SPINS_WHEN_CROWDED = 100 };
/* The default is 200 ms. From LLVM 17 on it is held in microseconds. */
enum { KMP_MILLISECONDS = 200, KMP_MICROSECONDS = 200000 };

/* Scanning passes over the red zones of a runtime that was itself built with a sanitizer. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread")))

/* The count is a 64-bit word of zero-initialised data, and must be the only one of its value.
 * Its low half is all that changes. */
UNCHECKED static int *find_gomp_spin_count(const struct object *runtime) {
    int *found = NULL, matches = 0, crowded_counts = 0;
    for (int i = 0; i < runtime->header_count; i++) {
        const ElfW(Phdr) *header = &runtime->headers[i];
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_W)) continue;
        uintptr_t start = runtime->base + header->p_vaddr, end = start + header->p_memsz;
        for (uintptr_t at = (start + header->p_filesz + 7) / 8 * 8; at + 8 <= end; at += 8) {
            crowded_counts += *(uint64_t *)at == GOMP_SPINS_WHEN_CROWDED;
            if (*(uint64_t *)at == GOMP_SPINS) found = (int *)at, matches++;
        }
    }
    return matches == 1 && crowded_counts ? found : NULL;
}

/* The getter answers "for ever" exactly when the variable says so. */
UNCHECKED static bool is_blocktime(volatile int *candidate, int (*get_blocktime)(void)) {
    int value = *candidate;
    if (value != KMP_MILLISECONDS && value != KMP_MICROSECONDS) return false;
    *candidate = INT_MAX;
    bool has_effect = get_blocktime() == INT_MAX;
    *candidate = value;
    return has_effect;
}

static int *find_kmp_blocktime(const struct object *runtime, int (*get_blocktime)(void)) {
    if (get_blocktime() == INT_MAX) return NULL;
    const ElfW(Phdr) *read_only = object_header(runtime, PT_GNU_RELRO);
    for (int i = 0; i < runtime->header_count; i++) {
        const ElfW(Phdr) *header = &runtime->headers[i];
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_W)) continue;
        uintptr_t end = header->p_vaddr + header->p_memsz;
        for (uintptr_t at = (header->p_vaddr + 3) / 4 * 4; at + 4 <= end; at += 4) {
            int *candidate = (int *)(runtime->base + at);
            bool is_writable = !read_only || at - read_only->p_vaddr >= read_only->p_memsz;
            if (is_writable && is_blocktime(candidate, get_blocktime)) return candidate;
        }
    }
    return NULL;
}

struct spin_limit spin_limit_find(const struct object *runtime, int (*get_blocktime)(void)) {
    int *variable = NULL;
    if (is_set("OMP_WAIT_POLICY")) return (struct spin_limit){0};
    if (!get_blocktime && !is_set("GOMP_SPINCOUNT")) variable = find_gomp_spin_count(runtime);
    if (get_blocktime && !is_set("KMP_BLOCKTIME") && !is_set("KMP_LIBRARY"))
        variable = find_kmp_blocktime(runtime, get_blocktime);
    return (struct spin_limit){variable, variable ? *variable : 0};
}

void spin_limit_apply(const struct spin_limit *limit, bool may_spin) {
    /* Any other value is the program's own, set since. */
    int expected = may_spin ? 0 : limit->initial, wanted = may_spin ? limit->initial : 0;
    if (limit->variable)
        __atomic_compare_exchange_n(limit->variable, &expected, wanted, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
}
