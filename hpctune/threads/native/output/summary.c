#include "summary.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "text.h"
#include "util.h"

/* Shares of the time. An idle node's daemons cause less waiting than this. */
static const double NOTABLE_WAITING = 0.03, NOTABLE_ACTION = 0.005;

static int percent(double part, double whole) { return (int)(100 * LESSER(1, part / whole) + 0.5); }

static void put_actions(struct text *line, const struct summary *summary) {
    const struct {
        const char *words;
        double seconds;
    } actions[] = {
        {"let waiting threads sleep", summary->slept},
        {"let them spin under load, which measured faster,", summary->spun},
        {"made teams smaller", summary->resized},
    };
    bool has_acted = false;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (actions[i].seconds <= NOTABLE_ACTION * summary->seconds) continue;
        text_put(line, "%s %s for %d%%%s", has_acted ? ", and" : "; hpctune", actions[i].words,
                 percent(actions[i].seconds, summary->seconds), has_acted ? "" : " of the time");
        has_acted = true;
    }
    if (!has_acted) text_put(line, "; hpctune changed nothing");
    if (!summary->adapts_waiting) text_put(line, " (waiting is fixed)");
}

static void put_cause(struct text *line, const struct summary *summary, double waiting) {
    int neighbours = summary->contended ? (int)(summary->workload / summary->contended + 0.5) : 0;
    if (summary->quota && summary->ceiling > summary->quota + 0.01) {
        text_put(line, "; likely cause: the cgroup's quota is only ");
        text_put_decimal(line, summary->quota);
        text_put(line, " CPUs");
    } else if (waiting < NOTABLE_WAITING) {
        return;
    } else if (summary->ceiling > summary->cpus) {
        text_put(line, "; likely cause: they share %d CPU%s, so check OMP_NUM_THREADS and binding",
                 summary->cpus, summary->cpus == 1 ? "" : "s");
    } else if (neighbours) {
        text_put(line, "; likely cause: about %d thread%s of other processes on the same CPUs",
                 neighbours, neighbours == 1 ? "" : "s");
    } else {
        text_put(line, "; likely cause: brief work of other processes, or more threads of its own");
    }
}

/* A closed pipe or a full file would end the process by a signal, and so change its status. */
static void write_without_signals(const struct text *line) {
    uint64_t signals = 1ull << (SIGPIPE - 1) | 1ull << (SIGXFSZ - 1), before;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &signals, &before, sizeof signals);
    if (syscall(SYS_write, STDERR_FILENO, line->bytes, line->length) < 0)
        syscall(SYS_rt_sigtimedwait, &signals, NULL, &(struct timespec){0}, sizeof signals);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
}

void summary_write(const struct summary *summary) {
    char bytes[640];
    struct text line = {bytes, sizeof bytes, 0};
    struct utsname names;
    uname(&names);
    text_put(&line, "hpctune: %.64s (%s, process %d): ", program_invocation_short_name,
             names.nodename, getpid());
    if (summary->ceiling < 2) {
        text_put(&line, "no OpenMP region had more than one thread");
    } else {
        double each = summary->waited / summary->ceiling;
        text_put(&line, "%d threads waited ", summary->ceiling);
        text_put_decimal(&line, each);
        text_put(&line, " s each for a CPU, in ");
        text_put_decimal(&line, summary->seconds);
        text_put(&line, " s");
        put_actions(&line, summary);
        put_cause(&line, summary, each / summary->seconds);
    }
    text_put(&line, "\n");
    write_without_signals(&line);
}
