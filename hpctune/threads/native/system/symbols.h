/* What loaded objects export and import. dlsym would tell some of this, but it waits for the
 * loader's lock, which a library's constructor holds while it waits for its own threads. */
#pragma once
#include "objects.h"

/* A function that this very object exports, or NULL. */
void *object_function(const struct object *object, const char *name);

struct import {
    const char *name;
    const void *target; /* within the importing object, until a lazy one is first called */
    uintptr_t slot;     /* where the target is stored */
};

bool object_has_import(const struct object *object, bool (*is_wanted)(struct import, void *),
                       void *context);
/* Makes the import lead to another function. Returns whether it could. */
bool object_rebind(const struct object *object, struct import import, const void *function);

bool object_needs(const struct object *object, const struct object *library);
/* The object that was started or opened by name, and brought this one with it. */
struct object object_root(struct object object);
