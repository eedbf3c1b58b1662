#include "thread.h"

#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "monitor.h"
#include "runtime/waiting.h"
#include "system/files.h"
#include "system/libc.h"

enum { STACK_BYTES = 192 << 10, LARGE_LOCAL_BYTES = 256 << 10 };
/* Older kernel headers lack the first, and musl's the rest. */
enum { CLOSE_RANGE = 436, UNSHARE_FILES = 2, FUTEX_SLEEP = 128, FUTEX_WAKE_UP = 129 };
enum { STOPPED, STARTING, RUNNING };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t exit_key;
static __typeof__(&pthread_setspecific) set_specific; /* once the key exists */
static pthread_t thread;
static atomic_int state;
static int primary_threads;
static THREAD_LOCAL bool is_primary;

static void set_state(int value) {
    state = value;
    syscall(SYS_futex, &state, FUTEX_WAKE_UP, 2, NULL);
}

static int add_local_bytes(struct dl_phdr_info *info, size_t size, void *total) {
    (void)size;
    for (int i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += info->dlpi_phdr[i].p_memsz + info->dlpi_phdr[i].p_align;
    return 0;
}

/* Each new thread gets a cleared copy of the program's threadprivate arrays. A page of zeros can
 * be given back, and still reads the same. */
static int release_local_zeros(struct dl_phdr_info *info, size_t size, void *unused) {
    size_t bytes = 0, page = (size_t)getpagesize();
    add_local_bytes(info, size, &bytes);
    uintptr_t start = (uintptr_t)info->dlpi_tls_data;
    for (uintptr_t at = (start / page + 1) * page; start && at + 2 * page <= start + bytes;
         at += page) {
        uint64_t bits = 0;
        for (size_t i = 0; i < page / 8; i++) bits |= ((const uint64_t *)at)[i];
        if (!bits) madvise((void *)at, page, MADV_DONTNEED);
    }
    return (void)unused, 0;
}

static void *poll_until_stopped(void *has_large_locals) {
    prctl(PR_SET_NAME, "hpctune");
    /* With descriptors of its own (Linux 5.9), it cannot take a number that the program expects. */
    syscall(CLOSE_RANGE, 0, ~0u, UNSHARE_FILES);
    if (has_large_locals) {
        dl_iterate_phdr(release_local_zeros, NULL);
        set_state(RUNNING);
    }
    while (state == RUNNING) {
        double seconds = monitor_poll((int)syscall(SYS_gettid));
        struct timespec pause = {(time_t)seconds, (long)(1e9 * seconds) % 1000000000};
        syscall(SYS_futex, &state, FUTEX_SLEEP, RUNNING, &pause);
    }
    return NULL;
}

static void start_thread(void) {
    size_t local_bytes = 0;
    dl_iterate_phdr(add_local_bytes, &local_bytes);
    bool has_large_locals = local_bytes > LARGE_LOCAL_BYTES;
    /* Under `ulimit -v` or `-d`, one more copy might leave no room for the team's. */
    struct rlimit space, data;
    if (has_large_locals && (getrlimit(RLIMIT_AS, &space) || getrlimit(RLIMIT_DATA, &data) ||
                             space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY))
        return;

    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    LIBC(pthread_attr_setstacksize)(&attributes, STACK_BYTES + local_bytes);
    sigfillset(&all);
    LIBC(pthread_sigmask)(SIG_SETMASK, &all, &before);
    state = has_large_locals ? STARTING : RUNNING;
    if (LIBC(pthread_create)(&thread, &attributes, poll_until_stopped,
                             has_large_locals ? &thread : NULL))
        state = STOPPED;
    LIBC(pthread_sigmask)(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    /* The copy is released before the team makes its own, so the peak stays as it was. */
    while (state == STARTING) syscall(SYS_futex, &state, FUTEX_SLEEP, STARTING, NULL);
}

static void on_primary_exit(void *unused) {
    (void)unused;
    waiting_primary_ended();
    pthread_mutex_lock(&lock);
    is_primary = false;
    if (--primary_threads == 0 && state == RUNNING) {
        set_state(STOPPED);
        LIBC(pthread_join)(thread, NULL);
    }
    pthread_mutex_unlock(&lock);
}

static __attribute__((noinline)) void add_primary_thread(void) {
    int error = errno;
    pthread_mutex_lock(&lock);
    is_primary = true;
    if (!set_specific && LIBC(pthread_create) &&
        !LIBC(pthread_key_create)(&exit_key, on_primary_exit))
        set_specific = LIBC(pthread_setspecific);
    if (set_specific && !set_specific(exit_key, &thread) && primary_threads++ == 0) start_thread();
    pthread_mutex_unlock(&lock);
    errno = error;
}

/* Whether one more thread could be the one that `ulimit -u` then denies the team. The limit is on
 * the user's threads, and only the whole node's are counted anywhere. */
static __attribute__((noinline)) bool is_near_thread_limit(int team) {
    struct rlimit limit;
    char text[96];
    int error = errno;
    bool is_limited = !getrlimit(RLIMIT_NPROC, &limit) && limit.rlim_cur != RLIM_INFINITY;
    const char *total =
        is_limited && read_text("/proc/loadavg", text, sizeof text) ? strchr(text, '/') : NULL;
    errno = error;
    return total && (total++, take_number(&total) + (uint64_t)team >= limit.rlim_cur);
}

void monitor_thread_ensure(int team) {
    static THREAD_LOCAL bool had_team;
    if (!is_primary && (had_team || !is_near_thread_limit(team))) add_primary_thread();
    had_team = true;
    if (atomic_load_explicit(&state, memory_order_relaxed) == STOPPED) {
        int error = errno;
        monitor_poll(0);
        errno = error;
    }
}

void monitor_thread_forked(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (set_specific) set_specific(exit_key, NULL);
    state = STOPPED;
    primary_threads = 0, is_primary = false;
}
