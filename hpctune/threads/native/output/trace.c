#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "runtime/waiting.h"
#include "sensing/policy_lock.h"
#include "settings/settings.h"
#include "system/clocks.h"
#include "system/files.h"
#include "text.h"

/* The state in a region's last line, small enough to compare atomically. */
union traced {
    uint64_t whole;
    struct {
        uint16_t threads, ceiling, generation;
        uint8_t fixed_by, expert;
    };
};

static uint16_t generation = 1; /* a forked child starts its own file afresh */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool is_writing;
static bool has_ended; /* a library's destructor may still run a region */
static char bytes[4 * PATH_MAX];
static struct text line = {bytes, sizeof bytes, 0};
static struct region *_Atomic last_written;

#define put(...) text_put(&line, __VA_ARGS__)

static void put_escaped(const char *text) {
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        put(byte < ' ' || byte == '"' || byte == '\\' ? "\\u%04x" : "%c", byte);
    }
}

static void put_number(const char *name, double value) {
    put(",\"%s\":", name);
    text_put_decimal(&line, value);
}

static void put_environment(const struct environment *environment) {
    put(",\"environment\":{\"processors\":%d", environment->processors);
    if (environment->readings) {
        put_number("workload_threads", environment->workload_threads);
        put_number("run_queue", environment->run_queue);
        put_number("load_1", environment->load_1);
        put_number("load_5", environment->load_5);
    }
    if (environment->free_pages)
        put(",\"cached_memory\":%lu,\"free_pages\":%lu", (unsigned long)environment->cached_memory,
            (unsigned long)environment->free_pages);
    put("}");
}

/* The file is not kept open, since a program may close any descriptor. */
static void append_line(const char *host) {
    static char path[PATH_MAX + 128];
    snprintf(path, sizeof path, "%s/%s-%d.jsonl", settings()->trace_folder, host, getpid());
    int file = file_open(path, O_WRONLY | O_CREAT, 0666);
    if (file < 0) return;
    long end = syscall(SYS_lseek, file, 0, SEEK_END);
    if (end >= 0 && !file_write(file, bytes, line.length, end)) syscall(SYS_ftruncate, file, end);
    file_close(file);
}

static void write_line(struct region *region, union traced state,
                       const struct environment *environment, bool is_end) {
    static const char *const reasons[] = {"null", "\"clause\"", "\"nesting\"", "\"old_abi\"",
                                          "\"runtime\""};
    const struct binary *binary = region->binary;
    uintptr_t offset = (uintptr_t)region->code - binary->base;
    struct utsname names;
    uname(&names);
    is_writing = true;
    pthread_mutex_lock(&lock);
    struct timespec now = time_on(CLOCK_REALTIME);
    line.length = 0, last_written = region;
    put("{\"time\":%ld.%06ld,\"host\":\"", now.tv_sec, now.tv_nsec / 1000);
    put_escaped(names.nodename);
    put("\",\"pid\":%d,\"region\":\"", getpid());
    put_escaped(basename(binary->path));
    put("+0x%lx\",\"threads\":%d,\"waiting\":\"%s\"", offset, state.threads,
        !binary->runtime->spin_limit.variable ? "fixed"
        : waiting_is_asleep()                 ? "sleep"
                                              : "spin");
    put(",\"ceiling\":%d,\"fixed_by\":%s,\"path\":\"", state.ceiling, reasons[state.fixed_by]);
    put_escaped(binary->path);
    put("\",\"offset\":%lu,\"build_id\":\"%s\",\"program_id\":\"%s\"", offset, binary->id,
        binary->program_id);
    if (settings()->policy == &policy_mixture && region->memory.code.instructions) {
        put(",\"expert\":\"");
        put_escaped(inherited_models.names[state.expert]);
        put("\"");
    }
    const struct code_features *code = &region->memory.code;
    if (code->instructions)
        put(",\"code\":{\"loads_stores\":%d,\"branches\":%d,\"instructions\":%d}",
            code->loads_stores, code->branches, code->instructions);
    if (environment) put_environment(environment);
    put(is_end ? ",\"end\":true}\n" : "}\n");
    if (line.length < line.size - 1 && !has_ended) append_line(names.nodename);
    has_ended |= is_end;
    pthread_mutex_unlock(&lock);
    is_writing = false;
}

/* With the environment that the policy has, unless another thread is using it. */
static void write_line_now(struct region *region, union traced state, bool is_end) {
    int error = errno;
    const struct process_memory *process = policy_try_lock();
    struct environment environment;
    if (process) environment = process->environment, policy_unlock();
    write_line(region, state, process ? &environment : NULL, is_end);
    errno = error;
}

void trace_team(const struct team *team) {
    union traced state = {
        .threads = (uint16_t)team->threads,
        .ceiling = (uint16_t)team->ceiling,
        .fixed_by = team->fixed_by,
        .expert = settings()->policy == &policy_mixture ? (uint8_t)team->expert : 0,
        .generation = generation};
    union traced before = {atomic_load_explicit(&team->region->traced, memory_order_relaxed)};
    /* A false `if` clause or a nested call decides nothing, and may alternate with ones that do. */
    bool is_idle = team->ceiling == 1 || team->fixed_by == FIXED_BY_NESTING;
    if (state.whole == before.whole || (is_idle && before.generation == generation)) return;
    if (atomic_exchange(&team->region->traced, state.whole) == state.whole) return;
    write_line_now(team->region, state, false);
}

void trace_waiting(struct region *region, const struct environment *environment) {
    union traced state = {region->traced};
    if (state.generation == generation && region->binary->runtime->spin_limit.variable)
        write_line(region, state, environment, false);
}

void trace_end(void) {
    struct region *region = last_written;
    /* A signal's handler may call exit while this very thread holds the lock. */
    if (region && !is_writing) write_line_now(region, (union traced){region->traced}, true);
}

void trace_forked(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    generation++;
    last_written = NULL;
    has_ended = false;
}
