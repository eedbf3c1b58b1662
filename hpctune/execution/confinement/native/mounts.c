// Every mount becomes read-only. Overlays, whose changes stay in memory, then let programs write
// all the same. They are a convenience: where the kernel refuses one, writing fails.
#include "mounts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common.h"

#define MARKER "arranged"
enum { MOST_OVERLAYS = 200, MOST_NETWORKS = 64 };
enum { LOCKED = MS_NOSUID | MS_NODEV | MS_NOEXEC, LISTENING = 1 << 16 };

static const char *const DEVICES[] = {"/dev", "/proc", "/sys", NULL};
static const char *const SYSTEM[] = {"/dev",     "/proc",      "/sys",  "/run", "/usr",
                                     "/etc",     "/boot",      "/bin",  "/lib", "/lib64",
                                     "/var/lib", "/var/spool", "/sbin", NULL};

static struct mounted {
    char *path;
    unsigned long flags;
    bool is_automatic, is_memory;
} *table;
static int table_size, overlays;

static bool is_within_any(const char *path, const char *const *folders) {
    while (*folders && !is_within(path, *folders)) folders++;
    return *folders;
}

static struct mounted *mounted_at(const char *path) {
    for (int at = table_size; at--;)
        if (!strcmp(table[at].path, path)) return &table[at];
    return NULL;
}

static void read_table(void) {
    static char line[1 << 16];
    FILE *file = setmntent("/proc/self/mounts", "r");
    if (!file) fail("reading the mounts");
    for (struct mntent entry; getmntent_r(file, &entry, line, sizeof line);) {
        if (!(table = realloc(table, ++table_size * sizeof *table))) fail("reading the mounts");
        table[table_size - 1] = (struct mounted){
            .path = strdup(entry.mnt_dir),
            .flags = (hasmntopt(&entry, "nosuid") ? MS_NOSUID : 0) |
                     (hasmntopt(&entry, "nodev") ? MS_NODEV : 0) |
                     (hasmntopt(&entry, "noexec") ? MS_NOEXEC : 0) |
                     (strncmp(entry.mnt_opts, "ro", 2) ? 0 : MS_RDONLY),
            .is_automatic = !strcmp(entry.mnt_type, "autofs"),
            .is_memory = !strcmp(entry.mnt_type, "hugetlbfs"),
        };
    }
    endmntent(file);
}

static void make_all_read_only(void) {
    for (struct mounted *each = table; each < table + table_size; each++) {
        if (each != mounted_at(each->path) || each->is_automatic || each->is_memory) continue;
        if (each->flags & MS_RDONLY || is_within_any(each->path, DEVICES)) continue;
        if (!strcmp(each->path, settings.mounts)) continue;
        if (!mount(NULL, each->path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | each->flags, NULL))
            continue;
        // With these, no program can reach the mount either.
        if (errno != EACCES && errno != ENOENT && errno != EINVAL && errno != ESTALE &&
            errno != ENOTCONN && errno != ENOTDIR)
            fail("making %s read-only", each->path);
    }
}

// An overlay cannot copy a folder of another owner or group, so those on the way are made ahead.
static void make_way(const char *upper, const char *lower, const char *named) {
    Path path, own;
    const char *start = strchr(named, '/');
    if (!start || strstr(start, "/..")) return;
    if (!is_within(print(path, "%.*s/", (int)strcspn(start, ":,"), start), lower)) return;
    for (char *end = path + strlen(lower); *path && (end = strchr(end + 1, '/')); *end = '/') {
        struct stat status;
        *end = 0;
        if (lstat(path, &status) || !S_ISDIR(status.st_mode)) return;
        mkdir(print(own, "%s%s", upper, path + strlen(lower)), status.st_mode | S_IRWXU);
    }
}

static void overlay_on(const char *path, const char *source) {
    Path upper, work, options;
    char own[] = "overlay-XXXXXX";
    struct stat status;
    int lower = open(source, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (fstat(lower, &status) || !mkdtemp(own)) return;
    overlays++;
    mkdir(print(upper, "%s/upper", own), status.st_mode | S_IRWXU);
    mkdir(print(work, "%s/work", own), 0700);
    make_way(upper, path, settings.folder);
    for (char **variable = environ; *variable; variable++) make_way(upper, path, *variable);
    for (char **word = settings.command; *word; word++) make_way(upper, path, *word);
    print(options, "lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s,userxattr", lower, upper,
          work);
    mount("overlay", path, "overlay", 0, options);
    close(lower);
}

static void overlay(const char *path) { overlay_on(path, path); }

void add_overlay(const char *path) {
    Path source;
    umask(0);
    if (chdir(settings.mounts)) return;
    read_table();
    int below[table_size]; // the overlay hides these mounts, so they are put back on it
    for (int at = 0; at < table_size; at++) {
        const char *own = table[at].path;
        bool is_below = is_within(own, path) && strcmp(own, path) && mounted_at(own) == table + at;
        below[at] = is_below ? open(own, O_PATH) : -1;
    }
    overlay_on(path, is_within(path, settings.original) ? path : print(source, "original%s", path));
    for (int at = 0; at < table_size; at++)
        if (below[at] >= 0)
            mount(print(source, "/proc/self/fd/%d", below[at]), table[at].path, NULL,
                  MS_BIND | MS_REC, NULL);
}

// An overlay would hide the mounts below it, so a folder that has some gets one for each part.
static void overlay_tree(const char *path, bool is_writable) {
    const struct mounted *own = mounted_at(path);
    if (is_within_any(path, SYSTEM) || overlays >= MOST_OVERLAYS || (own && own->is_memory)) return;
    if (own) is_writable = !(own->flags & MS_RDONLY) && !own->is_automatic;
    bool is_split = !strcmp(path, "/var");
    for (const struct mounted *each = table; each < table + table_size; each++)
        is_split |= is_within(each->path, path) && strcmp(each->path, path) &&
                    !is_within(each->path, settings.mounts);
    if (!is_split) {
        if (is_writable) overlay(path);
        return;
    }
    DIR *folder = opendir(path);
    if (!folder) return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        Path child;
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..") && entry->d_type != DT_LNK)
            overlay_tree(print(child, "%s/%s", path[1] ? path : "", entry->d_name), is_writable);
    }
    closedir(folder);
}

static bool bind_writable(const char *source, const char *target) {
    struct statvfs status;
    return !mount(source, target, NULL, MS_BIND, NULL) && !statvfs(target, &status) &&
           !mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | (status.f_flag & LOCKED), NULL);
}

static void bind_descriptor(int source, const char *target) {
    Path path;
    if (!bind_writable(print(path, "/proc/self/fd/%d", source), target)) fail("opening %s", target);
}

static void uncover_listed(const char *list) {
    Path line, path, source;
    FILE *sockets = fopen(list, "r");
    if (!sockets) return;
    for (unsigned flags; fgets(line, sizeof line, sockets);)
        if (sscanf(line, "%*s %*s %*s %x %*s %*s %*s %4000[^\n]", &flags, path) == 2 &&
            flags & LISTENING && *path == '/' && !is_within_any(path, SYSTEM))
            mount(print(source, "original%s", path), path, NULL, MS_BIND, NULL);
    fclose(sockets);
}

// A socket, such as MUNGE's, cannot be reached through an overlay. Each network namespace has a
// list of its own.
static void uncover_sockets(void) {
    ino_t seen[MOST_NETWORKS];
    int count = 0;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry;
         processes && count < MOST_NETWORKS && (entry = readdir(processes));) {
        Path list;
        struct stat status;
        if (stat(print(list, "/proc/%s/net/unix", entry->d_name), &status)) continue;
        int at = 0;
        while (at < count && seen[at] != status.st_ino) at++;
        if (at < count) continue;
        seen[count++] = status.st_ino;
        uncover_listed(list);
    }
}

void arrange_mounts(void) {
    Path linked, original;
    int sources[MOST_OPEN], own_count = settings.open_count - settings.launcher_count;
    umask(0);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL)) fail("making the mounts private");
    if (mount("tmpfs", settings.mounts, "tmpfs", 0, "size=1g,mode=700") || chdir(settings.mounts))
        fail("mounting a tmpfs");
    if (mkdir("original", 0700) || mount("/", "original", NULL, MS_BIND | MS_REC, NULL))
        fail("mounting the original files");
    read_table();
    make_all_read_only();

    int view = open(print(linked, "%s%s", settings.root, settings.folder), O_PATH);
    for (int at = 0; at < own_count; at++) sources[at] = open(settings.open[at], O_PATH);
    overlay_tree("/", true);
    uncover_sockets();
    overlay(print(original, "original%s", settings.folder));
    if (settings.is_linked)
        bind_descriptor(view, settings.folder);
    else if (mount(original, settings.folder, NULL, MS_BIND | MS_REC, NULL))
        fail("covering %s", settings.folder);
    if (mount(".", settings.mounts, NULL, MS_BIND | MS_REC, NULL)) fail("moving the tmpfs");
    for (int at = 0; at < own_count; at++) bind_descriptor(sources[at], settings.open[at]);
    if (mkdir(MARKER, 0700)) fail("marking the namespace");
}

void open_launcher_folders(void) {
    for (int at = settings.open_count - settings.launcher_count; at < settings.open_count; at++) {
        Path source;
        struct stat real, seen;
        if (stat(print(source, "%s%s", settings.original, settings.open[at]), &real)) continue;
        bool is_done = !stat(settings.open[at], &seen) && seen.st_dev == real.st_dev &&
                       !access(settings.open[at], W_OK);
        if (!is_done) bind_writable(source, settings.open[at]);
    }
}

bool has_trial_mounts(const char *root) {
    Path marker;
    return !access(print(marker, "%s%s/" MARKER, root, settings.mounts), F_OK);
}
