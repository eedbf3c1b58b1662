/* What kind of line a shell is about to run. Nothing here allocates, since dash uses vfork. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum line {
    OTHER,
    SHELL,      /* its own lines are to be looked at */
    TUNABLE,    /* it names a program with a recipe */
    SUBMISSION, /* sbatch */
    OWN_TUNE,   /* `hpctune tune` */
};

enum line line_kind(const char *path, char *const *words);
bool is_followed(const char *program);
bool is_launcher(const char *program);
bool is_program(const char *path);
/* As execvp finds it, with these variables. Returns NULL, `name` or `path`. */
const char *found_in_path(const char *name, char *const *variables, char path[PATH_MAX]);
bool is_same_file(const char *one, const char *other);
/* Of an open file; 0 if it is closed. */
unsigned long inode_of(int descriptor);
