/* Keeps the environment up to date, away from the regions' path, and switches how threads wait. */
#pragma once
#include "interpose/regions.h"

/* Takes the first sample, if nobody has. */
void monitor_start(const struct runtime *runtime);
/* Samples if that is due, and returns the seconds until it is again. `monitor_id` is the thread
 * to leave out, or 0. */
double monitor_poll(int monitor_id);

void monitor_team_began(struct region *region, int ceiling, bool is_counted);
void monitor_team_ended(void); /* for counted ones */

/* Writes the summary, if one was asked for and a region has started. */
void monitor_summarise(void);
void monitor_forked(void);
