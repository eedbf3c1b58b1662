// Replaces a link in the linked folder with something of the trial's own.
#pragma once

#include <stdbool.h>

// What a copy needs of a file that is too large to copy whole.
enum content { ALL, END, EMPTY };

// Makes a new file, unless that is not possible within a moment.
bool copy_file(const char *source, const char *target, enum content content);
// A folder's copy holds a link for each entry of `source`.
bool replace_link(const char *link, const char *source, enum content content);
bool is_large(const char *path);
