/* What a tuner holds, and what the files behind hpctune.h ask of each other. */
#pragma once
#include "hpctune.h"
#include "journal.h"
#include "reaction.h"

enum { KEPT_BITS = 12, MOST_WARNINGS = 16 };

struct kept {
    uint64_t key;
    int row, relaxed;
};

struct hpctune {
    struct knowledge knowledge;
    struct goal *goal;
    struct value *input; /* it owns the texts */
    bool is_input_new, is_stepping;
    struct reaction *reactions;
    double *ratios;
    int *places; /* of the knowledge's metrics, among the journal's; -1 until they are recorded */
    int *scratch;
    long *streaks;       /* each point's successes since it last failed */
    uint64_t generation; /* of the goal */
    double began, items, clock_offset;
    const char *unfit; /* a metric of this step that is not finite */
    const char *warnings[MOST_WARNINGS];
    struct step step;
    struct kept kept[1 << KEPT_BITS];
    struct journal journal;
};

/* Once for each kind of trouble. Returns -1. */
int tuner_warn(hpctune *tuner, const char *trouble, const char *subject);
void tuner_check_journal(hpctune *tuner);

void fields_start(hpctune *tuner);
/* The measured input that stands for the one at hand, or -1 after a warning. */
int fields_cluster(hpctune *tuner);

void goals_pursue(hpctune *tuner, struct goal *goal);
/* Compares the step that has just ended with what was learned. */
void goals_react(hpctune *tuner);

const struct kept *choices_find(hpctune *tuner);

void steps_start(hpctune *tuner);
