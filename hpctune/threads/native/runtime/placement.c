#include "placement.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "system/signals.h"
#include "util.h"

/* A round lasts for at least one sample and one barrier. So every thread of a team renews its claim
 * within this many, and an older claim is of a thread that has ended or gone idle. */
enum { CLAIM_ROUNDS = 3 };

struct claim {
    _Alignas(8) unsigned thread; /* 0 for none */
    unsigned round;
};

static _Atomic struct claim claims[CPU_SETSIZE];
_Atomic enum placement current_placement;
static atomic_bool is_round_over;
static atomic_uint current_round, known_threads, moves;
static THREAD_LOCAL struct {
    unsigned thread, moved_in_round;
    int cpu;
} own;

void placement_set(enum placement wanted) {
    current_placement = wanted;
    is_round_over = true;
}

static bool is_taken(int cpu) {
    struct claim claim = claims[cpu];
    return claim.thread && claim.thread != own.thread && current_round - claim.round < CLAIM_ROUNDS;
}

static void claim(int cpu) {
    struct claim held = claims[cpu], wanted = {own.thread, current_round};
    if (held.thread != wanted.thread || held.round != wanted.round) claims[cpu] = wanted;
}

/* Returns the thread's CPU, or -1, and gives up the one that it has left. */
static int locate(void) {
    int cpu = sched_getcpu();
    if (cpu < 0 || cpu >= CPU_SETSIZE) return -1;
    if (cpu != own.cpu) {
        struct claim left = claims[own.cpu];
        if (left.thread == own.thread)
            atomic_compare_exchange_strong(&claims[own.cpu], &left, (struct claim){0});
    }
    return own.cpu = cpu;
}

/* Linux moves a thread at once when its affinity leaves out its CPU. */
static void move_within(const cpu_set_t *wanted, const cpu_set_t *allowed) {
    if (sched_setaffinity(0, sizeof *wanted, wanted)) return;
    /* It may have waited for its new CPU, and been given another affinity meanwhile. */
    cpu_set_t now;
    if (sched_getaffinity(0, sizeof now, &now) || CPU_EQUAL(&now, wanted))
        sched_setaffinity(0, sizeof *allowed, allowed);
    moves++;
}

static __attribute__((noinline)) void move_to_free_cpu(void) {
    /* A seccomp filter may kill the process for a call that the program itself never makes. */
    if (prctl(PR_GET_SECCOMP)) return;
    cpu_set_t allowed, free;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return;
    free = allowed;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (is_taken(cpu)) CPU_CLR(cpu, &free);
    if (!CPU_COUNT(&free)) return;
    /* A signal's handler is the program's own code too. */
    uint64_t before = signals_block(~0ull);
    move_within(&free, &allowed);
    signals_restore(before);
}

void placement_at_barrier(bool is_primary) {
    if (!current_placement) return;
    int error = errno;
    if (!own.thread) own.thread = ++known_threads;
    if (is_primary && is_round_over && atomic_exchange(&is_round_over, false)) current_round++;
    int cpu = locate();
    if (cpu >= 0 && !is_primary && is_taken(cpu) && current_placement == PLACEMENT_APART &&
        own.moved_in_round != current_round) {
        own.moved_in_round = current_round;
        move_to_free_cpu();
        cpu = locate();
    }
    if (cpu >= 0 && (is_primary || !is_taken(cpu))) claim(cpu);
    errno = error;
}

unsigned placement_moves(void) { return moves; }

void placement_forked(void) {
    current_placement = PLACEMENT_IGNORED;
    moves = 0;
}
