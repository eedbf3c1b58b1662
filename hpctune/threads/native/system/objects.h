/* The program and its shared libraries, as they lie in memory. */
#pragma once
#include <link.h>
#include <stdbool.h>

#define BUILD_ID_SIZE 65 /* in hexadecimal, with its end */

struct object {
    uintptr_t base;
    const char *path; /* empty for the program itself */
    const ElfW(Phdr) * headers;
    int header_count;
};

bool object_at(const void *address, struct object *found);
/* In the order of loading; 0 is the program. */
bool object_numbered(int number, struct object *found);
/* The loaded segment that holds the address, or NULL. */
const ElfW(Phdr) * object_segment(const struct object *object, const void *address);

static inline bool object_contains(const struct object *object, const void *address) {
    return object_segment(object, address);
}

/* The loader checks neither notes nor unwind tables, and tools that edit binaries can spoil them.
 */
bool object_can_read(const struct object *object, const void *start, size_t size);
const ElfW(Phdr) * object_header(const struct object *object, unsigned type);

/* The linker's build id, or else a hash of the file; empty if there is neither. */
void object_build_id(const struct object *object, char id[BUILD_ID_SIZE]);

/* Does the work while no object can be added or unloaded. */
void objects_hold(void (*work)(void *), void *context);
/* For the monitor. A child forked during the work would inherit the loader's lock, held for ever.
 * The two functions below must be the fork handlers. */
void objects_hold_between_forks(void (*work)(void *), void *context);
void objects_before_fork(void);
void objects_after_fork(void); /* in the parent and in the child */
