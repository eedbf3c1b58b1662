/* HPCTUNE_TRACE: a file of JSON lines for each process. */
#pragma once
#include "interpose/teams.h"

/* Writes a line if this is the region's first decision, or another than its last. */
void trace_team(const struct team *team);
/* After a change of waiting, with the region that started last. */
void trace_waiting(struct region *region, const struct environment *environment);
/* At exit: the state of the region that was written last, marked as the end. */
void trace_end(void);
void trace_forked(void);
