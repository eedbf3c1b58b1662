/* Preloaded into a job script's shells, and into nothing else. A line reaches exec with its
   variables expanded, its program found and its redirections made, so this is where one with a
   recipe becomes `hpctune tune -- LINE`. Every other line is executed as it is. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lines.h"
#include "log.h"
#include "settings.h"

/* The loader ends a shell whose glibc lacks a version that this library asks for. */
#if defined __GLIBC__ && defined __x86_64__
__asm__(".symver dlsym, dlsym@GLIBC_2.2.5");
#elif defined __GLIBC__ && defined __aarch64__
__asm__(".symver dlsym, dlsym@GLIBC_2.17");
#endif

#define EXPORTED __attribute__((visibility("default")))
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

/* How the shell wants its line started. Without `spawn`, it wants to become the program. */
struct start {
    int (*exec)(const char *, char *const[], char *const[]);
    __typeof__(&posix_spawn) spawn;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static bool is_active;

/* A static shell cannot take the library out of its environment, and so passes it on to all. */
__attribute__((constructor)) static void begin(void) {
    if (!settings_take()) return;
    is_active = is_followed(program_invocation_name + (*program_invocation_name == '-'));
    if (is_active)
        log_start();
    else
        give_notice();
}

__attribute__((destructor)) static void end(void) {
    if (is_active) give_notice();
}

/* Returns an errno, or 0 for a child that was spawned. */
static int start_plain(const struct start *how, const char *path, char *const *words,
                       char *const *variables) {
    if (how->spawn)
        return how->spawn(how->child, path, how->actions, how->attributes, words, variables);
    how->exec(path, words, variables);
    return errno;
}

/* With two more variables, and with the log left open. */
static int start_with(const struct start *how, const char *path, char *const *words,
                      char *const *variables, const char *first, const char *second) {
    size_t count = count_of(variables), length = strcspn(first, "=") + 1, kept = 0;
    char *all[count + 3];
    for (size_t i = 0; i < count; i++)
        if (strncmp(variables[i], first, length)) all[kept++] = variables[i];
    all[kept++] = (char *)first;
    all[kept++] = (char *)second;
    all[kept] = NULL;
    int log = log_descriptor();
    fcntl(log, F_SETFD, 0);
    int error = start_plain(how, path, words, all);
    fcntl(log, F_SETFD, FD_CLOEXEC);
    return error;
}

static int start_shell(const struct start *how, const char *path, char *const *words,
                       char *const *variables) {
    const char *others = value_in(variables, PRELOAD), *library = setting(LIBRARY);
    if (access(library, R_OK)) return start_plain(how, path, words, variables);
    char preloads[sizeof PRELOAD + strlen(others ?: "") + 1 + strlen(library)];
    sprintf(preloads, PRELOAD "%s%s%s", others ?: "", others ? ":" : "", library);
    return start_with(how, path, words, variables, preloads, settings_variable());
}

/* `program` is NULL for RESUBMIT. */
static int start_hpctune(const struct start *how, enum tag command, const char *program,
                         char *const *arguments, char *const *variables) {
    size_t count = 0;
    for (const char *word = setting(command); word; word = setting_after(word, command)) count++;
    char *words[count + count_of(arguments) + 2], **next = words;
    for (const char *word = setting(command); word; word = setting_after(word, command))
        *next++ = (char *)word;
    if (program) *next++ = (char *)program;
    while ((*next++ = *arguments++)) continue;
    if (command == RESUBMIT) return start_plain(how, *words, words, variables);

    /* The guard takes both away again. */
    char marker[PATH_MAX + 20], log[40];
    snprintf(marker, sizeof marker, "HPCTUNE_CAUGHT=%s", setting(MARKER));
    snprintf(log, sizeof log, "HPCTUNE_CAUGHT_LOG=%d", log_descriptor());
    return start_with(how, *words, words, variables, marker, log);
}

/* `file` is what the caller named, and `path` the file that it would run. */
static int start_line(const struct start *how, const char *file, const char *path,
                      char *const *words, char *const *variables) {
    /* Some shells try each folder of PATH in turn, and an old ldd executes its program. */
    if (!is_active || !path || !count_of(words) || !is_program(path) ||
        value_in(variables, "LD_TRACE_LOADED_OBJECTS="))
        return start_plain(how, file, words, variables);
    enum line kind = line_kind(path, words);
    if (is_launcher(path)) note_example(words);
    if (kind == SHELL) return start_shell(how, file, words, variables);
    if (kind == TUNABLE || kind == SUBMISSION) {
        char buffer[PATH_MAX];
        const char *name = kind == TUNABLE ? *words : "sbatch";
        bool is_in_path = is_same_file(found_in_path(name, variables, buffer), path);
        int error = -1;
        if (kind == TUNABLE)
            error = start_hpctune(how, TUNE, is_in_path ? name : path, words + 1, variables);
        else if (is_in_path && setting(RESUBMIT))
            error = start_hpctune(how, RESUBMIT, NULL, words + 1, variables);
        if (!error) return 0;
        if (error > 0) log_line("hpctune: warning: cannot start hpctune; running untuned", "");
        if (error > 0 && kind == TUNABLE) cancel_notice();
    }
    if (kind == OWN_TUNE) cancel_notice();
    if (!how->spawn) give_notice();
    return start_plain(how, file, words, variables);
}

EXPORTED int execve(const char *path, char *const words[], char *const variables[]) {
    errno = start_line(&(struct start){.exec = NEXT(execve)}, path, path, words, variables);
    return -1;
}

EXPORTED int execv(const char *path, char *const words[]) { return execve(path, words, environ); }

EXPORTED int execvp(const char *file, char *const words[]) {
    char buffer[PATH_MAX];
    const char *path = found_in_path(file, environ, buffer);
    errno = start_line(&(struct start){.exec = NEXT(execvpe)}, file, path, words, environ);
    return -1;
}

EXPORTED int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const words[],
                         char *const variables[]) {
    struct start how = {NULL, NEXT(posix_spawn), child, actions, attributes};
    return start_line(&how, path, path, words, variables);
}

/* With which dash ends. */
EXPORTED void _exit(int status) {
    end();
    NEXT(_exit)(status);
    __builtin_unreachable();
}
