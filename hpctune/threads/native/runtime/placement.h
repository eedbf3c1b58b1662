/* Keeps spinning threads on different CPUs.
 *
 * To Linux, two of our threads on one CPU and a neighbour on the next is as fair as any other
 * placement. But each of the two then spins away the time slice that the other needs. So a thread
 * that finds another on its CPU moves to one that none of ours has, within its own affinity.
 *
 * It moves itself, at a barrier. Its own code thus never runs with a changed affinity, and cannot
 * pass one on to a child. Primary threads stay, since theirs stands for the whole process's. */
#pragma once
#include <stdbool.h>

enum placement {
    PLACEMENT_IGNORED,
    PLACEMENT_WATCHED, /* threads note their CPUs, so that they can part at the next barrier */
    PLACEMENT_APART,
    PLACEMENT_BACK, /* a thread that has moved returns to the thread that it left */
};

/* After each sample. A thread moves at most once between two calls. */
void placement_set(enum placement wanted);
/* Each region of gcc's asks, so it costs no call. */
extern __attribute__((visibility("hidden"))) _Atomic enum placement current_placement;
static inline bool placement_is_watched(void) { return current_placement; }
/* Or at another point that all threads of a team pass. */
void placement_at_barrier(bool is_primary);
unsigned placement_moves(void); /* apart, so far */
void placement_forked(void);
