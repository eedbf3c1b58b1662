#include "lines.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "settings.h"

static const char *name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_listed(const char *path, enum tag list) {
    for (const char *glob = setting(list); glob; glob = setting_after(glob, list))
        if (!fnmatch(glob, name_of(path), 0)) return true;
    return false;
}

bool is_followed(const char *program) { return is_listed(program, FOLLOWED); }

bool is_launcher(const char *program) { return is_listed(program, LAUNCHER); }

static bool has_step(const char *glob, char *const *arguments) {
    const char *step = setting_next_to(glob, STEP);
    if (!step) return true;
    for (; step; step = setting_next_to(step, STEP))
        for (char *const *word = arguments; *word; word++)
            if (!strcmp(*word, step)) return true;
    return false;
}

/* lmp_run.sh is the user's script, although lmp_* are programs. */
static bool is_named_as_script(const char *name) { return !fnmatch("*.*sh", name, 0); }

static bool has_recipe(const char *path, char *const *arguments) {
    for (const char *glob = setting(PROGRAM); glob; glob = setting_after(glob, PROGRAM))
        if (!fnmatch(glob, name_of(path), 0) && has_step(glob, arguments) &&
            is_named_as_script(glob) == is_named_as_script(name_of(path)))
            return true;
    return false;
}

/* As in `bash -c TEXT`. `tune` then says why that program is not tuned. */
static bool has_recipe_in_text(char *const *words) {
    if (!is_followed(words[0]) || !words[1] || fnmatch("-*c", words[1], 0) || !words[2]) return false;
    char token[PATH_MAX];
    for (const char *text = words[2]; *text; text += !!*text) {
        int length = (int)strcspn(text, " \t\n;&|()\"'");
        snprintf(token, sizeof token, "%.*s", length, text);
        if (length && is_listed(token, PROGRAM)) return true;
        text += length;
    }
    return false;
}

/* A file that is neither a binary nor names an interpreter is run by a shell. */
static bool is_shell_script(const char *path) {
    char start[256] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return false;
    ssize_t size = read(file, start, sizeof start - 1);
    close(file);
    if (strncmp(start, "#!", 2)) return size > 0 && strlen(start) == (size_t)size;
    char *interpreter = start + 2 + strspn(start + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    return is_followed(interpreter);
}

enum line line_kind(const char *path, char *const *words) {
    if (has_recipe(path, words + 1)) return TUNABLE;
    if (is_launcher(path)) {
        for (char *const *word = words + 1; *word; word++)
            if (has_recipe(*word, word + 1) || has_recipe_in_text(word)) return TUNABLE;
        return OTHER;
    }
    if (!strcmp(name_of(path), "sbatch")) return SUBMISSION;
    for (char *const *word = words; word[0] && word[1]; word++)
        if (!strcmp(name_of(word[0]), "hpctune") && !strcmp(word[1], "tune")) return OWN_TUNE;
    return is_followed(path) || is_shell_script(path) ? SHELL : OTHER;
}

bool is_program(const char *path) {
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) close(folder);
    return folder < 0 && !access(path, X_OK);
}

const char *found_in_path(const char *name, char *const *variables, char path[PATH_MAX]) {
    if (strchr(name, '/')) return name;
    for (const char *folder = value_in(variables, "PATH=") ?: "/bin:/usr/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "./", name);
        if (is_program(path)) return path;
        if (!*(folder += length)) return NULL;
    }
}

bool is_same_file(const char *one, const char *other) {
    char first[PATH_MAX], second[PATH_MAX];
    return one && realpath(one, first) && realpath(other, second) && !strcmp(first, second);
}

/* Not fstat, which is a symbol only from glibc 2.33. */
unsigned long inode_of(int descriptor) {
    struct stat status;
    return syscall(SYS_fstat, descriptor, &status) ? 0 : status.st_ino;
}
