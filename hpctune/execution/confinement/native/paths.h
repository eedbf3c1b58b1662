// Finds which file a path means to another process.
#pragma once

#include <sys/types.h>

#include "common.h"
#include "copies.h"

struct lookup {
    pid_t process;
    bool follows;  // a link at the end
    bool replaces; // the linked folder's links on the way
    enum content content;
};

// Gives an absolute path without links, of which the end need not exist. Returns 0 or an errno.
int resolve(struct lookup lookup, const char *path, Path resolved);
// The path by which this process reaches the other's.
char *path_through(pid_t process, const char *path, Path reached);
