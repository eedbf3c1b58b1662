#include "binding.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "system.h"

#define ENTRY_NAME(name) #name,
static const char *const entry_names[] = {GNU_ENTRIES(ENTRY_NAME) LLVM_ENTRIES(ENTRY_NAME)};

int real_dlclose(void *handle) {
    static int (*_Atomic next)(void *);
    if (!next) next = (int (*)(void *))dlsym(RTLD_NEXT, "dlclose");
    return next(handle);
}

static bool in_one_object(const void *first, const void *second) {
    struct object object;
    return object_at(first, &object) && object_contains(&object, second);
}

static bool is_ours(const void *address) { return in_one_object(entry_names, address); }

static bool is_gnu_import(struct import import) {
    return (after(import.name, "GOMP_") || after(import.name, "omp_")) && !is_ours(import.target);
}

static bool is_llvm_import(struct import import) {
    return after(import.name, "__kmpc_") && !is_ours(import.target);
}

/* In an object and its dependencies. Those of the program itself are the global scope. */
static void *symbol_under(const struct object *object, const char *name) {
    void *handle =
        object->path && *object->path ? dlopen(object->path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle) return NULL;
    void *symbol = dlsym(handle, name);
    real_dlclose(handle);
    return is_ours(symbol) ? NULL : symbol;
}

/* In the loader's order, except that a runtime which the object is bound to comes first: another
 * may have joined the global scope since. */
static void *symbol_for(const struct object *bound_to, const struct object *root,
                        const char *name) {
    void *symbol = symbol_under(bound_to, name);
    if (!symbol) symbol = dlsym(RTLD_NEXT, name);
    return symbol ? symbol : symbol_under(root, name);
}

struct binding binding_of(const struct object *object, enum abi abi) {
    /* Every runtime has these, and no profiler wraps them. */
    const char *landmark = abi == ABI_GNU ? "GOMP_single_copy_start" : "__kmpc_ok_to_fork";
    struct object bound_to = {0}, root = object->path ? object_root(*object) : *object;
    struct import import;
    if (object_bound_import(object, abi == ABI_GNU ? is_gnu_import : is_llvm_import, &import) &&
        !in_one_object(import.target, dlsym(RTLD_DEFAULT, import.name)))
        object_at(import.target, &bound_to);

    struct binding binding = {.runtime = symbol_for(&bound_to, &root, landmark)};
    /* Generated code belongs to no object, and gets the first runtime that there is. */
    for (int i = 1; !binding.runtime && object_numbered(i, &root); i++)
        binding.runtime = symbol_under(&root, landmark);
    for (int entry = 0; entry < ENTRY_COUNT; entry++)
        if ((entry >= ENTRY___kmpc_fork_call) == (abi == ABI_LLVM))
            binding.entries[entry] = symbol_for(&bound_to, &root, entry_names[entry]);
    dlerror(); /* the program must not find ours */
    return binding;
}
