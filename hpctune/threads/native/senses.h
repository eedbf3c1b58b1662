/* Turns measurements into the environment, and into how threads should wait. It reads no clock or
 * file, so the simulator judges as a real process does. */
#pragma once
#include "contention.h"
#include "load.h"

static const double TICK = 0.02, LOAD_PERIOD = 0.06; /* seconds */

struct senses {
    struct environment environment;
    struct contention whole;    /* for the team that the program asks for */
    struct contention shrunken; /* for a smaller one that spins on the spare CPUs */
    struct load_reading load;
    double load_due;
    double quota; /* in CPUs, or 0 */
    bool was_spinning_shrunken;
    int room_to_spin; /* a wider team sleeps when it waits */
};

/* What the process's own threads did since the last tick. */
struct tick {
    double now, seconds;
    double delay;   /* the share of that time which the worst one waited for a CPU */
    double running; /* how many ran, on average */
    int ceiling, threads;
};

/* `processors` are those of the affinity. */
void senses_note_limits(struct senses *senses, int processors, double quota);
void senses_note_tick(struct senses *senses, const struct tick *tick);
/* `waiting` is the mean number of own threads that waited for a CPU, and `cpus` is how many CPUs
 * the reading should cover. */
void senses_note_load(struct senses *senses, const struct tick *tick, struct load_reading reading,
                      double waiting, int cpus);
/* After each tick, and its reading if it had one. */
void senses_conclude(struct senses *senses, const struct tick *tick);
