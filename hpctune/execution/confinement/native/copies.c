#include "copies.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"
#include "local_folders.h"

enum { MOST_BYTES = 256 << 20, END_BYTES = 16 << 20, MOST_LINKS = 1000, MOST_WAITS = 5000 };

bool is_large(const char *path) {
    struct stat status;
    return !stat(path, &status) && status.st_blocks > MOST_BYTES / 512;
}

static bool copy_data(int source, int target, off_t from, off_t size) {
    while (from < size && (from = lseek(source, from, SEEK_DATA)) >= 0) {
        off_t hole = lseek(source, from, SEEK_HOLE);
        lseek(target, from, SEEK_SET);
        if (sendfile(target, source, &from, hole - from) <= 0) return false;
    }
    return !ftruncate(target, size);
}

static bool fill_file(const char *path, int target, enum content content) {
    struct stat status;
    int source = open(path, O_RDONLY | O_CLOEXEC);
    bool is_filled = !fstat(source, &status);
    if (is_filled && content != EMPTY && ioctl(target, FICLONE, source)) {
        off_t from = is_large(path) ? status.st_size - END_BYTES : 0;
        is_filled = (!from || content == END) && copy_data(source, target, from, status.st_size);
    }
    if (is_filled) {
        fchmod(target, status.st_mode & 0777);
        futimens(target, (struct timespec[]){status.st_atim, status.st_mtim});
    }
    close(source);
    return is_filled;
}

bool copy_file(const char *source, const char *target, enum content content) {
    int file = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) return false;
    bool is_filled = fill_file(source, file, content);
    close(file);
    if (!is_filled) unlink(target);
    return is_filled;
}

static bool has_few_entries(DIR *folder) {
    int count = 0;
    while (count <= MOST_LINKS && readdir(folder)) count++;
    rewinddir(folder);
    return count <= MOST_LINKS;
}

static bool link_entries(const char *source, const char *target) {
    DIR *folder = opendir(source);
    if (!folder) return false;
    bool is_made = has_few_entries(folder) && !mkdir(target, 0755);
    for (struct dirent *entry; is_made && (entry = readdir(folder));) {
        Path link, to;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        // The user's link to a neighbour must lead to the trial's copy of it.
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, to, sizeof to - 1);
        to[length < 0 ? 0 : length] = 0;
        if (!*to || *to == '/' || strstr(to, ".."))
            print(to, "%s%s/%s", settings.original, source, entry->d_name);
        is_made = !symlink(to, print(link, "%s/%s", target, entry->d_name));
    }
    closedir(folder);
    return is_made;
}

static bool is_link(const char *path) {
    struct stat status;
    return !lstat(path, &status) && S_ISLNK(status.st_mode);
}

static bool put_in_place(const char *link, const char *draft, const char *source,
                         enum content content) {
    struct stat status;
    if (stat(source, &status)) return errno == ENOENT && !unlink(link);
    if (S_ISREG(status.st_mode)) return copy_file(source, draft, content) && !rename(draft, link);
    if (!S_ISDIR(status.st_mode) || !link_entries(source, draft)) return false;
    if (!syscall(SYS_renameat2, AT_FDCWD, draft, AT_FDCWD, link, RENAME_EXCHANGE)) return true;
    return !unlink(link) && !rename(draft, link); // NFS cannot exchange
}

bool replace_link(const char *link, const char *source, enum content content) {
    Path lock, draft;
    // Tasks on other nodes may want the same. Making a folder is atomic on all shared storage.
    print(lock, "%s.hpctune-copy", link);
    for (int waits = 0; mkdir(lock, 0700); usleep(2000))
        if (errno != EEXIST || ++waits > MOST_WAITS) return false;
    bool is_replaced =
        !is_link(link) || put_in_place(link, print(draft, "%s/draft", lock), source, content);
    remove_tree(AT_FDCWD, lock);
    return is_replaced;
}
