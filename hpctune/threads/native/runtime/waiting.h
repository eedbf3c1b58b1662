/* Whether the process's threads spin or sleep: they spin while the team has room for that. */
#pragma once
#include <stdbool.h>

/* Both return whether the way of waiting changed. */
bool waiting_set_capacity(int spin_capacity);
/* `is_tuned`: whether a policy chose the size by timing, and could have chosen any smaller one. */
bool waiting_note_team(int threads, int ceiling, bool is_tuned);
void waiting_primary_ended(void);

/* Both are about the time since their last call, and teams of more than one thread. */
bool waiting_had_fixed_team(void);         /* one that is not tuned */
bool waiting_kept_tuned_team(void);        /* one has run, and no other has begun */
unsigned long waiting_resized_teams(void); /* so far */
int waiting_latest_team(void);             /* of more than one thread */
int waiting_all_threads(void);             /* in those teams of all primary threads */
bool waiting_is_asleep(void);
void waiting_forked(void);
