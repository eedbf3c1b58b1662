#include "summary.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "system/signals.h"
#include "text.h"
#include "util.h"

/* An idle node's daemons cause less waiting than this share of the time, or than these seconds. */
static const double NOTABLE = 0.03, NOTABLE_SECONDS = 0.02;
static const double NOTABLE_CPUS = 0.2; /* idle time is counted too coarsely for less */

static void put_share(struct text *line, double part, double whole) {
    int percent = (int)(100 * LESSER(1, part / whole) + 0.5);
    text_put(line, " for %s%d%% of the time", percent ? "" : "under ", GREATER(percent, 1));
}

static const char *plural(unsigned long count) { return count == 1 ? "" : "s"; }

static void put_actions(struct text *line, const struct summary *summary) {
    const char *joint = "; hpctune";
    if (summary->slept) {
        text_put(line, "%s had waiting set to sleep", joint), joint = ", and";
        put_share(line, summary->slept, summary->seconds);
    }
    if (summary->spun) {
        text_put(line, "%s kept spinning under load", joint), joint = ", and";
        put_share(line, summary->spun, summary->seconds);
        text_put(line, ", since sleeping%s was not clearly faster",
                 summary->resized_teams ? " or shrinking" : "");
    }
    if (summary->moves) {
        text_put(line, "%s made %lu move%s to keep threads apart", joint, summary->moves,
                 plural(summary->moves));
        joint = ", and";
    }
    if (summary->resized_teams)
        text_put(line, "%s made %lu team%s smaller", joint, summary->resized_teams,
                 plural(summary->resized_teams));
    else if (!summary->slept && !summary->spun && !summary->moves)
        text_put(line, "; hpctune changed nothing");
    if (!summary->adapts_waiting) text_put(line, " (waiting is fixed)");
}

static void put_cause(struct text *line, const struct summary *summary) {
    double taken = summary->contended ? summary->taken / summary->contended : 0;
    bool has_neighbours = taken >= NOTABLE_CPUS;
    bool is_crowded = summary->crowded > summary->seconds / 2;
    if (summary->over_quota > summary->seconds / 2) {
        text_put(line, "; likely cause: the cgroup's quota is only ");
        text_put_decimal(line, summary->quota);
        text_put(line, " CPUs");
        return;
    }
    /* A smaller team does not wait for the CPUs that it has left to others. */
    double hindered = GREATER(summary->waited, has_neighbours ? summary->contended : 0);
    if (hindered < GREATER(NOTABLE * summary->seconds, NOTABLE_SECONDS)) return;
    text_put(line, "; likely cause: ");
    if (is_crowded)
        text_put(line, "more threads than its %d CPU%s (see OMP_NUM_THREADS and the binding)%s",
                 summary->cpus, plural(summary->cpus), has_neighbours ? ", and " : "");
    if (has_neighbours) {
        text_put(line, "other processes, which used about ");
        text_put_decimal(line, taken);
        text_put(line, " CPUs of its %d", summary->cpus);
        put_share(line, summary->contended, summary->seconds);
    } else if (!is_crowded) {
        text_put(line, "light or brief work of other processes, or further threads of its own");
    }
}

static struct stat first_stderr;

__attribute__((constructor)) static void note_stderr(void) {
    if (getenv("HPCTUNE_SUMMARY")) syscall(SYS_fstat, STDERR_FILENO, &first_stderr);
}

/* A program that has closed it may have opened a file of results in its place. */
static bool has_same_stderr(void) {
    struct stat now;
    return !syscall(SYS_fstat, STDERR_FILENO, &now) && now.st_dev == first_stderr.st_dev &&
           now.st_ino == first_stderr.st_ino;
}

/* A closed pipe or a full file would end the process by a signal, and so change its status. */
static void write_without_signals(const struct text *line) {
    uint64_t signals = 1ull << (SIGPIPE - 1) | 1ull << (SIGXFSZ - 1);
    uint64_t before = signals_block(signals);
    if (syscall(SYS_write, STDERR_FILENO, line->bytes, line->length) < 0)
        syscall(SYS_rt_sigtimedwait, &signals, NULL, &(struct timespec){0}, sizeof signals);
    signals_restore(before);
}

void summary_write(const struct summary *summary) {
    if (!has_same_stderr()) return;
    char bytes[768];
    struct text line = {bytes, sizeof bytes, 0};
    struct utsname names;
    uname(&names);
    text_put(&line, "hpctune: %.64s (%s, process %d): ", program_invocation_short_name,
             names.nodename, getpid());
    if (!summary->had_team) {
        text_put(&line, "no OpenMP region had more than one thread");
    } else if (!summary->is_measured) {
        text_put(&line, "how long threads waited for a CPU was not measured");
        put_actions(&line, summary);
    } else {
        text_put(&line, "threads waited for a CPU for up to ");
        text_put_decimal(&line, summary->waited);
        text_put(&line, " s of ");
        text_put_decimal(&line, summary->seconds);
        text_put(&line, " s");
        put_actions(&line, summary);
        put_cause(&line, summary);
    }
    text_put(&line, "\n");
    write_without_signals(&line);
}
