#include "namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"
#include "mounts.h"
#include "paths.h"

static int users, mounts, record;
static pid_t own_member;

static void write_to(const char *path, const char *text) {
    int file = open(path, O_WRONLY);
    if (file < 0 || write(file, text, strlen(text)) < 0) fail("writing %s", path);
    close(file);
}

// What an automounter has not mounted by now stays out of the namespace's reach.
static void trigger_automounts(char **words) {
    for (; *words; words++) {
        for (const char *at = *words; (at = strchr(at, '/')); at += strcspn(at, ": ")) {
            Path path;
            access(print(path, "%.*s/.", (int)strcspn(at, ": "), at), F_OK);
        }
    }
}

static void unshare_mounts(void) {
    Path map;
    unsigned user = geteuid(), group = getegid();
    if (!unshare(CLONE_NEWNS)) return; // root would lose its access to others' files
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS)) fail("making a user namespace");
    write_to("/proc/self/setgroups", "deny");
    write_to("/proc/self/uid_map", print(map, "%u %u 1", user, user));
    write_to("/proc/self/gid_map", print(map, "%u %u 1", group, group));
}

static pid_t start_member(void) {
    int ready[2];
    char byte = 0;
    pid_t parent = getpid();
    if (pipe2(ready, O_CLOEXEC) || (own_member = fork()) < 0) fail("starting a process");
    if (!own_member) {
        access(settings.folder, F_OK);
        trigger_automounts(environ);
        trigger_automounts(settings.command);
        unshare_mounts();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        arrange_mounts();
        if (write(ready[1], &byte, 1) == 1)
            while (getppid() == parent) pause();
        _exit(0);
    }
    close(ready[1]);
    if (read(ready[0], &byte, 1) != 1) _exit(FAILED); // it has said why
    close(ready[0]);
    return own_member;
}

static bool open_namespace_of(pid_t member) {
    Path path;
    users = open(print(path, "/proc/%d/ns/user", member), O_RDONLY | O_CLOEXEC);
    mounts = open(print(path, "/proc/%d/ns/mnt", member), O_RDONLY | O_CLOEXEC);
    return mounts >= 0 && has_trial_mounts(print(path, "/proc/%d/root", member));
}

pid_t find_namespace(void) {
    Path path;
    struct utsname node;
    pid_t member = 0;
    uname(&node);
    print(path, "%s/node-%s", settings.local, node.nodename);
    record = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (record < 0 || flock(record, LOCK_EX)) fail("locking %s", path);
    if (read(record, &member, sizeof member) != sizeof member || !open_namespace_of(member)) {
        member = start_member();
        if (!open_namespace_of(member)) fail("opening the namespace");
        if (pwrite(record, &member, sizeof member, 0) < 0) fail("writing %s", path);
    }
    flock(record, LOCK_UN);
    return member;
}

void enter_namespace(void) {
    setns(users, CLONE_NEWUSER); // root is in it already, and anyone else fails next
    if (setns(mounts, CLONE_NEWNS)) fail("entering the namespace");
    open_launcher_folders();
}

bool is_foreign(const char *path) {
    struct stat status;
    return geteuid() && !stat(path, &status) &&
           (status.st_uid != geteuid() || status.st_gid != getegid());
}

static bool is_behind_foreign(pid_t process, const char *folder) {
    Path path;
    struct stat first, status;
    if (stat(path_through(process, folder, path), &first)) return false;
    for (; strchr(path, '/') && !stat(path, &status) && status.st_dev == first.st_dev;
         *strrchr(path, '/') = 0)
        if (is_foreign(path)) return true;
    return false;
}

void open_foreign_folder(pid_t process, const char *folder) {
    static Path tried;
    Path path;
    struct stat own, theirs; // a container has a namespace of its own
    if (!strcmp(folder, tried) || !is_behind_foreign(process, folder) || fstat(mounts, &own) ||
        stat(print(path, "/proc/%d/ns/mnt", process), &theirs) || own.st_ino != theirs.st_ino)
        return;
    strcpy(tried, folder);
    flock(record, LOCK_EX);
    pid_t child = is_behind_foreign(process, folder) ? fork() : -1;
    if (!child) {
        enter_namespace();
        add_overlay(folder);
        _exit(0);
    }
    if (child > 0) waitpid(child, NULL, 0);
    flock(record, LOCK_UN);
}

void release_namespace(void) {
    if (own_member && !kill(own_member, SIGKILL)) waitpid(own_member, NULL, 0);
}
