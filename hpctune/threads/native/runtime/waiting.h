/* Whether the process's threads spin or sleep: they spin while the team has room for that. */
#pragma once
#include <stdbool.h>

/* Both return whether the way of waiting changed. */
bool waiting_set_capacity(int spin_capacity);
bool waiting_note_team(int threads, int ceiling);
void waiting_primary_ended(void);

/* False if every team since the last call was resized to one thread. */
bool waiting_had_team(void);
bool waiting_has_resized(void); /* any team so far */
int waiting_latest_team(void);  /* of more than one thread */
int waiting_all_threads(void);  /* in those teams of all primary threads */
bool waiting_is_asleep(void);
void waiting_forked(void);
