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
/* A neighbour has taken the CPU meanwhile, and Linux may move either of the three away. */
enum { MOST_RETURNS = 4 };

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
    unsigned partner; /* the thread that it last left */
    int returns;      /* that it may still make */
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
static bool move_within(const cpu_set_t *wanted, const cpu_set_t *allowed) {
    if (sched_setaffinity(0, sizeof *wanted, wanted)) return false;
    /* It may have waited for its new CPU, and been given another affinity meanwhile. */
    cpu_set_t now;
    if (sched_getaffinity(0, sizeof now, &now) || CPU_EQUAL(&now, wanted))
        sched_setaffinity(0, sizeof *allowed, allowed);
    return true;
}

static bool is_free(int cpu) { return !is_taken(cpu); }

static bool has_partner(int cpu) {
    struct claim claim = claims[cpu];
    return claim.thread == own.partner && is_taken(cpu);
}

static __attribute__((noinline)) bool move_to_cpu_that(bool (*suits)(int cpu)) {
    own.moved_in_round = current_round;
    /* A seccomp filter may kill the process for a call that the program itself never makes. */
    if (prctl(PR_GET_SECCOMP)) return false;
    cpu_set_t allowed, wanted;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return false;
    wanted = allowed;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (!suits(cpu)) CPU_CLR(cpu, &wanted);
    if (!CPU_COUNT(&wanted)) return false;
    /* A signal's handler is the program's own code too. */
    uint64_t before = signals_block(~0ull);
    bool has_moved = move_within(&wanted, &allowed);
    signals_restore(before);
    return has_moved;
}

/* Returns whether the thread has moved. */
static bool follow_placement(int cpu) {
    if (own.moved_in_round == current_round) return false;
    if (current_placement == PLACEMENT_APART && is_taken(cpu)) {
        struct claim held = claims[cpu];
        if (!move_to_cpu_that(is_free)) return false;
        own.partner = held.thread, own.returns = MOST_RETURNS;
        moves++;
        return true;
    }
    if (current_placement != PLACEMENT_BACK || !own.returns || has_partner(cpu)) return false;
    own.returns--;
    return move_to_cpu_that(has_partner);
}

void placement_at_barrier(bool is_primary) {
    if (!current_placement) return;
    int error = errno;
    if (!own.thread) own.thread = ++known_threads;
    if (is_primary && is_round_over && atomic_exchange(&is_round_over, false)) current_round++;
    int cpu = locate();
    if (cpu >= 0 && !is_primary && follow_placement(cpu)) cpu = locate();
    if (cpu >= 0 && (is_primary || !is_taken(cpu))) claim(cpu);
    errno = error;
}

unsigned placement_moves(void) { return moves; }

void placement_forked(void) {
    current_placement = PLACEMENT_IGNORED;
    moves = 0;
}
