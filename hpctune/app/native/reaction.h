/* How one metric compares with what was learned. hpctune/app/reaction.py has the same arithmetic.
 */
#pragma once
#include <stdbool.h>

struct reaction {
    bool is_watched;
    int steps, oldest, level;
    double *ring;
};

void reaction_reset(struct reaction *reaction);
/* Returns whether the ratio has changed. */
bool reaction_note(struct reaction *reaction, double mean, double std, double observed);
double reaction_ratio(const struct reaction *reaction);
