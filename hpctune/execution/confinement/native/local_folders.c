#include "local_folders.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common.h"

enum { OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

static int held[2];

void remove_tree(int parent, const char *name) {
    struct stat status;
    if (!unlinkat(parent, name, 0) || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW)) return;
    if (!S_ISDIR(status.st_mode)) return;
    if (~status.st_mode & S_IRWXU) fchmodat(parent, name, S_IRWXU, 0);
    DIR *folder = fdopendir(openat(parent, name, OPEN_FOLDER));
    if (!folder) return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
            remove_tree(dirfd(folder), entry->d_name);
    closedir(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_unheld(void) {
    DIR *parent = opendir(LOCAL_PARENT);
    if (!parent) return;
    for (struct dirent *entry; (entry = readdir(parent));) {
        if (strncmp(entry->d_name, LOCAL_PREFIX, strlen(LOCAL_PREFIX))) continue;
        struct stat status;
        int folder = openat(dirfd(parent), entry->d_name, OPEN_FOLDER);
        if (!fstat(folder, &status) && status.st_uid == geteuid() &&
            !flock(folder, LOCK_EX | LOCK_NB))
            remove_tree(dirfd(parent), entry->d_name);
        close(folder);
    }
    closedir(parent);
}

static int hold(const char *path, bool *is_new) {
    for (;;) { // another wrapper may remove it until it is locked
        struct stat status, named;
        *is_new = !mkdir(path, 0700);
        if (!*is_new && errno != EEXIST) fail("making %s", path);
        int folder = open(path, OPEN_FOLDER);
        if (folder < 0 && errno == ENOENT) continue;
        if (folder < 0 || fstat(folder, &status)) fail("opening %s", path);
        errno = EPERM;
        if (status.st_uid != geteuid() || flock(folder, LOCK_SH)) fail("locking %s", path);
        if (!lstat(path, &named) && named.st_ino == status.st_ino) return folder;
        close(folder);
    }
}

void hold_local_folders(void) {
    bool is_first;
    held[0] = hold(settings.tmpdir, &is_first);
    held[1] = hold(settings.local, &is_first);
    if (is_first) remove_unheld();
    if (mkdir(settings.mounts, 0700) && errno != EEXIST) fail("making %s", settings.mounts);
    if (symlink("/", settings.original) && errno != EEXIST) fail("making %s", settings.original);
}

void release_local_folders(void) {
    flock(held[0], LOCK_UN);
    flock(held[1], LOCK_UN);
    remove_unheld();
}
