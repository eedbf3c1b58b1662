#include "reaction.h"

#include <math.h>

static const double LEVELS_PER_OCTAVE = 32;

void reaction_reset(struct reaction *reaction) {
    for (int i = 0; i < reaction->steps; i++) reaction->ring[i] = 1;
    reaction->level = 0;
}

bool reaction_note(struct reaction *reaction, double mean, double std, double observed) {
    double ratio = fabs(observed - mean) <= std ? 1
                   : observed                   ? mean / observed
                                                : mean + 1,
           sum = 0;
    if (!reaction->steps || !(ratio > 0 && ratio < 1e100)) return false;
    reaction->ring[reaction->oldest] = ratio;
    if (++reaction->oldest == reaction->steps) reaction->oldest = 0;
    for (int i = reaction->oldest; i < reaction->steps; i++) sum += reaction->ring[i];
    for (int i = 0; i < reaction->oldest; i++) sum += reaction->ring[i];
    int before = reaction->level;
    reaction->level = (int)rint(LEVELS_PER_OCTAVE * log2(sum / reaction->steps));
    return reaction->level != before;
}

double reaction_ratio(const struct reaction *reaction) {
    return exp2(reaction->level / LEVELS_PER_OCTAVE);
}
