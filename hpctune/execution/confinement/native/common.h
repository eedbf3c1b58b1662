// The wrapper's settings, and what all its files use.
#pragma once

#include <limits.h>
#include <stdbool.h>

enum { MOST_OPEN = 16, FAILED = 125 };

typedef char Path[PATH_MAX];

struct settings {
    bool has_namespace, has_filter;
    bool is_linked;                 // otherwise an overlay stands in for the linked folder
    const char *folder;             // the user's
    const char *scratch;            // on shared storage
    Path root;                      // in `scratch`: what stands for "/" above the linked folder
    Path local, tmpdir;             // on this node
    Path mounts;                    // in `local`
    Path original;                  // in `mounts`: what stands for "/" in the links' targets
    const char *open[MOST_OPEN];    // folders that a trial really writes to
    int open_count, launcher_count; // the last `launcher_count` are this task's launcher's
    char **command;
};

extern struct settings settings;

// Ends the process, with errno's text.
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Returns `path`, which is left empty if the text does not fit.
char *print(Path path, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool is_within(const char *path, const char *folder);
