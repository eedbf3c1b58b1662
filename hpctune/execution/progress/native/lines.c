/* Preloaded into a trial, so that each line that hpctune watches is written when it is printed.
 *
 * HPCTUNE_WATCHED lists the watched files by their last names, each followed by a slash. The name
 * "." stands for a standard output that goes into a pipe, and "*log" for any name that contains
 * "log". All other streams keep their buffers. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#define PIPE "."

static bool is_listed(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *end;
    size_t length = strlen(name);
    for (const char *at = getenv("HPCTUNE_WATCHED"); at && (end = strchr(at, '/')); at = end + 1)
        if (((size_t)(end - at) == length && !strncmp(at, name, length)) ||
            (*at == '*' && memmem(name, length, at + 1, end - at - 1)))
            return true;
    return false;
}

static bool is_watched(int descriptor) {
    char link[32], path[PATH_MAX];
    int error = errno;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, path, sizeof path - 1);
    errno = error;
    if (length <= 0)
        return false;
    path[length] = '\0';
    /* hpctune keeps a trial's stderr in a file that has no name. */
    bool has_name = path[0] == '/' && !strstr(path, " (deleted)");
    return has_name ? is_listed(path) : descriptor == STDOUT_FILENO && is_listed(PIPE);
}

static FILE *by_lines(FILE *stream, const char *mode) {
    if (stream && strpbrk(mode, "wa+") && is_watched(fileno(stream)))
        setvbuf(stream, NULL, _IOLBF, 0);
    return stream;
}

__attribute__((constructor)) static void start(void) { by_lines(stdout, "w"); }

FILE *fopen(const char *path, const char *mode) {
    __typeof__(fopen) *real = dlsym(RTLD_NEXT, __func__);
    return by_lines(real(path, mode), mode);
}

FILE *fopen64(const char *path, const char *mode) {
    __typeof__(fopen) *real = dlsym(RTLD_NEXT, __func__);
    return by_lines(real(path, mode), mode);
}

FILE *fdopen(int descriptor, const char *mode) {
    __typeof__(fdopen) *real = dlsym(RTLD_NEXT, __func__);
    return by_lines(real(descriptor, mode), mode);
}

FILE *freopen(const char *path, const char *mode, FILE *stream) {
    __typeof__(freopen) *real = dlsym(RTLD_NEXT, __func__);
    return by_lines(real(path, mode, stream), mode);
}

/* Python and Perl buffer a file by lines if they take it for a terminal. */
int isatty(int descriptor) {
    struct termios settings;
    return !tcgetattr(descriptor, &settings) ||
           (descriptor > STDERR_FILENO && is_watched(descriptor));
}

/* If a plug-in has brought the C++ library, only a search from that plug-in finds it. */
static void *in_cpp_library(const char *name, void *caller) {
    Dl_info object;
    void *found = dlsym(RTLD_NEXT, name);
    const char *places[] = {dladdr(caller, &object) ? object.dli_fname : "", "libstdc++.so.6"};
    for (int at = 0; at < 2 && !found; at++) {
        void *handle = *places[at] ? dlopen(places[at], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        found = handle ? dlsym(handle, name) : NULL;
    }
    return found;
}

/* std::ios_base::sync_with_stdio(false) would give std::cout a buffer of its own. */
bool _ZNSt8ios_base15sync_with_stdioEb(bool wanted) {
    bool (*real)(bool) = in_cpp_library(__func__, __builtin_return_address(0));
    return real && !is_listed(PIPE) && !is_watched(STDOUT_FILENO) ? real(wanted) : true;
}

/* std::filebuf::open, which std::ofstream calls. */
void *_ZNSt13basic_filebufIcSt11char_traitsIcEE4openEPKcSt13_Ios_Openmode(void *buffer,
                                                                          const char *path,
                                                                          int mode) {
    enum { APPEND = 1, OUT = 16 };
    void *caller = __builtin_return_address(0);
    void *(*real)(void *, const char *, int) = in_cpp_library(__func__, caller);
    if (path && mode & (APPEND | OUT) && is_listed(path)) {
        void *(*set_buffer)(void *, char *, long) =
            in_cpp_library("_ZNSt13basic_filebufIcSt11char_traitsIcEE6setbufEPcl", caller);
        if (set_buffer)
            set_buffer(buffer, NULL, 0);
    }
    return real ? real(buffer, path, mode) : NULL;
}
