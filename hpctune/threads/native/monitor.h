/* Keeps the environment up to date, away from the regions' path, and switches how threads wait. */
#pragma once
#include "regions.h"

/* Takes the first sample, if nobody has. */
void monitor_start(const struct runtime *runtime);
/* Samples if that is due, and returns the seconds until it is again. `watcher_id` is the thread
 * to leave out, or 0. */
double monitor_poll(int watcher_id);

void monitor_team_began(struct region *region, int ceiling, bool is_counted);
void monitor_team_ended(void); /* for counted ones */

/* The policy's memory with the environment, and with them every region's memory. NULL if another
 * thread has them: nobody waits for this lock, so a thread that is preempted holds up nobody. */
struct process_memory *monitor_try_lock(void);
void monitor_unlock(void);

void monitor_forked(void);
