/* Counts the barriers that primary threads pass, as a measure of the program's progress, and lets
 * each thread see to its placement there.
 *
 * They are not exported hooks, as regions are. A barrier is often a tail call, so a hook could not
 * tell which of several runtimes its caller is bound to. Instead, a binary's imports are redirected
 * once the loader has bound them, and only under load. */
#pragma once
#include "runtimes.h"

/* Counts the barrier that ends an outermost region, and the calling thread's from now on. */
void barriers_note_region(void);
unsigned barriers_passed(void);

/* Of a region that gcc compiled. */
struct body {
    void (*code)(void *), *data;
};

/* In place of the body, so that threads are placed in regions with no barrier inside too. */
void barriers_run_body(void *body);

/* For the binary that holds `code`. Returns whether more barriers are counted than before. */
bool barriers_redirect(const void *code, const atomic_bool *is_loaded,
                       const struct runtime *runtime);
