#include "paths.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SELF "/proc/self"
enum { MOST_LINKS = 80 };

char *path_through(pid_t process, const char *path, Path reached) {
    if (is_within(path, SELF)) return print(reached, "/proc/%d%s", process, path + strlen(SELF));
    return print(reached, "/proc/%d/root%s", process, path);
}

// Such as a pipe, to which a link under /proc leads.
static bool has_no_name(const char *link) {
    struct stat status;
    return !stat(link, &status) &&
           (!status.st_nlink || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)));
}

static bool is_own_link(const char *path, const char *target) {
    // Without a namespace, the user's own folders can be written to from here.
    return is_within(target, settings.original) &&
           (settings.has_namespace || is_within(path, settings.root));
}

int resolve(struct lookup lookup, const char *path, Path resolved) {
    Path rest, link, target, joined;
    int links = 0;
    *resolved = 0;
    for (char *name = print(rest, "%s", path); *(name += strspn(name, "/"));) {
        size_t length = strcspn(name, "/"), before = strlen(resolved);
        char *after = name + length;
        if (length <= 2 && !strncmp(name, "..", length)) {
            if (length == 2 && before) *strrchr(resolved, '/') = 0;
            name = after;
            continue;
        }
        if (before + length + sizeof "/proc/1234567890/root/" > PATH_MAX) return ENAMETOOLONG;
        strncat(strcat(resolved, "/"), name, length);
        name = after;
        if (!strcmp(resolved, "/proc/thread-self")) strcpy(resolved, SELF);
        if (!*after && !lookup.follows) break;
        ssize_t size = readlink(path_through(lookup.process, resolved, link), target, PATH_MAX - 1);
        if (size < 0 && errno != EINVAL && errno != ENOENT && errno != ENOTDIR) return errno;
        if (size < 0) continue;
        target[size] = 0;
        if (++links > MOST_LINKS) return ELOOP;
        if (is_within(resolved, "/proc") && has_no_name(link)) strcpy(target, "/dev/null");
        if (lookup.replaces && is_own_link(resolved, target) &&
            replace_link(link, target + strlen(settings.original), lookup.content))
            continue;
        resolved[*target == '/' ? 0 : before] = 0;
        if (!*print(joined, "%s%s", target, after)) return ENAMETOOLONG;
        name = strcpy(rest, joined);
    }
    if (!*resolved) strcpy(resolved, "/");
    return 0;
}
