#include "loading.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *read_to_end(int file, size_t *size) {
    char *bytes = NULL;
    for (size_t room = *size = 0;;) {
        char *larger = *size < room ? bytes : realloc(bytes, room = 2 * room + 65536);
        if (!larger) break;
        ssize_t got = read(file, (bytes = larger) + *size, room - *size);
        if (!got) return bytes;
        if (got < 0 && errno != EINTR) break;
        if (got > 0) *size += (size_t)got;
    }
    free(bytes);
    return NULL;
}

/* Python has HDF5 and the expressions, so this library needs neither. */
static void *exported(const char *path, size_t *size) {
    char *command = getenv("HPCTUNE_COMMAND");
    char *arguments[] = {command && *command ? command : "hpctune",
                         "export",
                         "--format=c",
                         "--",
                         (char *)path,
                         NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child;
    int error = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    void *bytes = error ? NULL : read_to_end(ends[0], size);
    close(ends[0]);
    while (!error && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    return bytes;
}

const char *load_knowledge(struct knowledge *knowledge, const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return strerror(errno);
    char start[64];
    size_t size;
    ssize_t got = pread(file, start, sizeof start, 0);
    bool is_exported = got > 0 && knowledge_starts(start, (size_t)got);
    void *bytes = is_exported ? read_to_end(file, &size) : exported(path, &size);
    close(file);
    if (!bytes)
        return is_exported ? "it cannot be read" : "hpctune is not on PATH; set HPCTUNE_COMMAND";
    if (knowledge_read(knowledge, bytes, size)) return NULL;
    return is_exported ? "it is damaged, or of another release; export it again"
                       : "hpctune could not export it";
}
