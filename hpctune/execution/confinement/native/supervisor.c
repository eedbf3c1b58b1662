// Before a call changes something in the linked folder, its link is replaced with a copy. Where no
// namespace protects the user's other files, a call that would change one does not take place: it
// seems to succeed, and what it writes goes to a file of the trial's own.
#include "supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "calls.h"
#include "namespace.h"
#include "paths.h"

// The kernel's interface, which older headers lack.
struct request {
    uint64_t id;
    uint32_t process, flags;
    struct seccomp_data call;
};
struct response {
    uint64_t id;
    int64_t value;
    int32_t error;
    uint32_t proceeds;
};
struct new_descriptor {
    uint64_t id;
    uint32_t flags, source, number, open_flags;
};
#define RECEIVE _IOWR('!', 0, struct request)
#define SEND _IOWR('!', 1, struct response)
#define ADD_DESCRIPTOR _IOW('!', 3, struct new_descriptor)

// An answer is PROCEED, a call's result, or a negative errno.
enum { PROCEED = INT_MAX, PAGE = 4096, MOST_NOTES = 1024 };

static int read_path(const struct request *request, const struct operand *operand, Path path) {
    Path given = "";
    uint64_t address = operand->path == NONE ? 0 : request->call.args[operand->path];
    if (address) {
        size_t first = PAGE - address % PAGE; // the next page may not exist
        struct iovec pages[] = {{(void *)address, first},
                                {(void *)(address + first), PAGE - first}};
        ssize_t size =
            process_vm_readv(request->process, &(struct iovec){given, PAGE}, 1, pages, 2, 0);
        if (size < 0) return errno;
        if (!memchr(given, 0, size)) return ENAMETOOLONG;
    }
    int folder = operand->folder == NONE ? AT_FDCWD : (int)request->call.args[operand->folder];
    if (*given == '/')
        strcpy(path, given);
    else if (folder == AT_FDCWD)
        print(path, "/proc/self/cwd/%s", given);
    else
        print(path, "/proc/self/fd/%d/%s", folder, given);
    return *path ? 0 : ENAMETOOLONG;
}

static const char *without_original(const char *path) {
    return is_within(path, settings.original) ? path + strlen(settings.original) : path;
}

static bool is_open(const char *path) {
    for (int at = 0; at < settings.open_count; at++)
        if (is_within(path, settings.open[at])) return true;
    if (is_within(path, settings.folder) || is_within(settings.folder, path)) return false;
    return is_within(path, "/dev") || is_within(path, "/proc");
}

static bool is_in_view(const char *path) {
    if (!settings.has_namespace) return is_within(path, settings.root);
    return settings.is_linked && is_within(path, settings.folder);
}

static uint64_t hash_of(const char *text) {
    uint64_t hash = 14695981039346656037u;
    while (*text) hash = (hash ^ (unsigned char)*text++) * 1099511628211u;
    return hash;
}

// Tells hpctune where else the real run will write. Few paths are noted twice.
static void note_elsewhere(const char *path) {
    static uint64_t noted[MOST_NOTES];
    static int notes = NONE;
    Path name;
    uint64_t hash = hash_of(path);
    if (is_within(path, settings.folder) || noted[hash % MOST_NOTES] == hash) return;
    noted[hash % MOST_NOTES] = hash;
    if (notes == NONE)
        notes = mkostemp(print(name, "%s/elsewhere-XXXXXX", settings.scratch), O_CLOEXEC);
    dprintf(notes, "%s%c", path, 0);
}

// Opens a file of the trial's own in place of the user's.
static int divert(int listener, const struct request *request, const char *path, int flags,
                  struct lookup lookup) {
    Path own, linked;
    struct stat status;
    bool exists = !stat(path, &status);
    if (exists && !S_ISREG(status.st_mode)) return PROCEED;
    if (exists && access(path, W_OK)) return -errno;
    print(linked, "%s%s", settings.root, path);
    if (settings.has_namespace || !is_within(path, settings.folder) ||
        resolve(lookup, linked, own) || !is_within(own, settings.root)) {
        print(own, "%s/.%llx", settings.tmpdir, (unsigned long long)hash_of(path));
        // Fortran opens its inputs to write too, and does without if that is refused.
        if (exists && !copy_file(path, own, lookup.content) && access(own, F_OK)) return -EACCES;
    }
    int file = open(own, flags | O_CLOEXEC | O_NOFOLLOW, 0644);
    if (file < 0) return -errno;
    struct new_descriptor added = {request->id, .source = file, .open_flags = flags & O_CLOEXEC};
    int number = ioctl(listener, ADD_DESCRIPTOR, &added);
    close(file);
    return number < 0 ? -EACCES : number;
}

static struct lookup lookup_for(pid_t process, enum action action, int flags) {
    struct lookup lookup = {process, .follows = true, .content = ALL};
    if (action == OPENS || action == CREATES) {
        lookup.follows = !(flags & O_CREAT && flags & O_EXCL);
        if (flags & (O_WRONLY | O_APPEND)) lookup.content = END;
        if (flags & O_TRUNC) lookup.content = EMPTY;
    }
    if (action == TRUNCATES) lookup.content = END;
    if (action == NAMES || action == MAKES) lookup.follows = false;
    if (action == LINKS) lookup.follows = flags & AT_SYMLINK_FOLLOW;
    return lookup;
}

static void open_way(pid_t process, const char *resolved, bool is_folder) {
    Path folder;
    strcpy(folder, resolved);
    if (!is_folder) *strrchr(folder, '/') = 0;
    if (!access(without_original(folder), W_OK)) open_foreign_folder(process, folder);
}

// An overlay copies a whole file before its first change.
static bool suits_overlay(struct lookup lookup, const char *resolved) {
    Path reached;
    struct stat seen, real;
    path_through(lookup.process, resolved, reached);
    if (stat(reached, &seen) || stat(without_original(resolved), &real) || !S_ISREG(real.st_mode) ||
        seen.st_ctime != real.st_ctime || seen.st_size != real.st_size)
        return true; // it is the trial's own
    return !is_foreign(reached) && (lookup.content == EMPTY || !is_large(reached));
}

static int decide(int listener, const struct request *request, const struct operand *operand) {
    Path path, resolved;
    enum action action = operand->action;
    int flags = operand->flags == NONE ? AT_REMOVEDIR : (int)request->call.args[operand->flags];
    if (action == CREATES) flags = O_WRONLY | O_CREAT | O_TRUNC;
    struct lookup lookup = lookup_for(request->process, action, flags);
    int error = read_path(request, operand, path);
    if (!error && action == REMOVES) { // rmdir must find a folder, and not its link
        lookup.replaces = true;
        if (flags & AT_REMOVEDIR) resolve(lookup, path, resolved);
        lookup.follows = lookup.replaces = false;
    }
    if (!error) error = resolve(lookup, path, resolved);
    if (!error && (is_in_view(resolved) || is_open(without_original(resolved)))) return PROCEED;
    lookup.replaces = true;
    if (!error) error = resolve(lookup, path, resolved);
    if (error) return settings.has_namespace ? PROCEED : -error;
    if (is_in_view(resolved)) return PROCEED;

    const char *real = without_original(resolved);
    bool opens = action == OPENS || action == CREATES;
    if (settings.has_namespace) open_way(lookup.process, resolved, action == ENTERS);
    if (action == ENTERS || (opens && (flags & O_TMPFILE) == O_TMPFILE)) return PROCEED;
    struct stat status;
    if (action == MAKES && !lstat(real, &status)) return settings.has_namespace ? PROCEED : -EEXIST;
    note_elsewhere(real);
    if (settings.has_namespace &&
        (!(opens || action == DESCRIBES) || suits_overlay(lookup, resolved)))
        return PROCEED;
    return opens ? divert(listener, request, real, flags, lookup) : 0;
}

void answer_call(int listener) {
    struct request request = {0};
    if (ioctl(listener, RECEIVE, &request)) return; // its process has ended
    const struct operand *operands = call_numbered(request.call.nr)->operands;
    int answer = decide(listener, &request, operands);
    if (answer == PROCEED && operands[1].action) answer = decide(listener, &request, operands + 1);
    struct response response = {request.id, .proceeds = answer == PROCEED};
    if (answer < 0) response.error = answer;
    if (answer > 0 && answer != PROCEED) response.value = answer;
    if (ioctl(listener, SEND, &response) && errno == EINVAL) // before Linux 5.5
        ioctl(listener, SEND, &(struct response){request.id, .error = -ENOSYS});
}
