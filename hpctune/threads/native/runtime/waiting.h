/* Whether the process's threads spin or sleep: they spin while the team has room for that. */
#pragma once
#include <stdbool.h>

/* Both return whether the way of waiting changed. */
bool waiting_set_capacity(int spin_capacity);
bool waiting_note_team(int threads, int ceiling);
void waiting_primary_ended(void);

/* One that the policy may not shrink. The second says whether one has begun since its last call. */
void waiting_note_fixed_team(void);
bool waiting_take_fixed_team(void);

/* While the default is tried, or has won, `auto` resizes no team. */
void waiting_keep_teams_full(bool keeps);
bool waiting_keeps_teams_full(void);

unsigned long waiting_resized_teams(void); /* so far */
int waiting_latest_team(void);             /* of more than one thread */
int waiting_all_threads(void);             /* in those teams of all primary threads */
bool waiting_is_asleep(void);
void waiting_forked(void);
