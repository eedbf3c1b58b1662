#include "common.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct settings settings;

void fail(const char *format, ...) {
    const char *cause = strerror(errno);
    Path what;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    dprintf(2, "hpctune cannot confine the trial: %s: %s\n", what, cause);
    _exit(FAILED);
}

char *print(Path path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(path, PATH_MAX, format, arguments) >= PATH_MAX) *path = 0;
    va_end(arguments);
    return path;
}

bool is_within(const char *path, const char *folder) {
    size_t length = strcmp(folder, "/") ? strlen(folder) : 0;
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}
