/* Whether the process's threads spin or sleep: they spin while the team has room for that. */
#pragma once
#include <stdbool.h>

enum sizing {
    SIZING_FIXED,
    SIZING_TUNED,      /* by a policy that times its teams, and may choose any smaller size */
    SIZING_FIRST_CALL, /* of a region whose later calls are tuned */
    SIZINGS
};

/* Both return whether the way of waiting changed. */
bool waiting_set_capacity(int spin_capacity);
bool waiting_note_team(int threads, int ceiling, enum sizing sizing);
void waiting_primary_ended(void);

/* Whether such a team has begun since the last call. */
bool waiting_take_new_team(enum sizing sizing);
unsigned long waiting_resized_teams(void); /* so far */
int waiting_latest_team(void);             /* of more than one thread */
int waiting_all_threads(void);             /* in those teams of all primary threads */
bool waiting_is_asleep(void);
void waiting_forked(void);
