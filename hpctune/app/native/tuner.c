/* Opens and closes a tuner, and tells of its trouble. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loading.h"
#include "tuner_state.h"

int tuner_warn(hpctune *tuner, const char *trouble, const char *subject) {
    for (const char **told = tuner->warnings;
         told < tuner->warnings + MOST_WARNINGS && *told != trouble; told++) {
        if (*told) continue;
        fprintf(stderr, "hpctune: warning: %s: %s\n", *told = trouble, subject);
        break;
    }
    return -1;
}

void tuner_check_journal(hpctune *tuner) {
    if (tuner->journal.error)
        tuner_warn(tuner, "steps are not recorded, since the journal cannot be written",
                   strerror(tuner->journal.error));
}

static bool prepare(hpctune *tuner) {
    struct knowledge *k = &tuner->knowledge;
    size_t metrics = (size_t)k->metric_count;
    double *rings = knowledge_allocate(k, metrics * (size_t)k->reaction, sizeof *rings);
    tuner->reactions = knowledge_allocate(k, metrics, sizeof *tuner->reactions);
    tuner->ratios = knowledge_allocate(k, metrics, sizeof *tuner->ratios);
    tuner->places = knowledge_allocate(k, metrics, sizeof *tuner->places);
    tuner->scratch = knowledge_allocate(k, 2 * (size_t)k->rows, sizeof *tuner->scratch);
    tuner->streaks = knowledge_allocate(k, (size_t)k->rows, sizeof *tuner->streaks);
    tuner->input = knowledge_allocate(k, (size_t)k->field_count, sizeof *tuner->input);
    if (!rings || !tuner->reactions || !tuner->ratios || !tuner->places || !tuner->scratch ||
        !tuner->streaks || !tuner->input)
        return false;
    for (int i = 0; i < k->metric_count; i++) {
        tuner->reactions[i] =
            (struct reaction){.steps = k->reaction, .ring = rings + (size_t)i * k->reaction};
        reaction_reset(&tuner->reactions[i]);
        tuner->ratios[i] = 1, tuner->places[i] = -1;
    }
    fields_start(tuner);
    steps_start(tuner);
    goals_pursue(tuner, k->goals);
    return true;
}

hpctune *hpctune_open(const char *path) {
    hpctune *tuner = calloc(1, sizeof *tuner);
    const char *trouble = tuner && path ? load_knowledge(&tuner->knowledge, path) : NULL;
    if (tuner && path && !trouble && prepare(tuner)) return tuner;
    fprintf(stderr, "hpctune: warning: %s: %s; running untuned\n", path ? path : "no path",
            trouble ? trouble : "out of memory");
    hpctune_close(tuner);
    return NULL;
}

void hpctune_close(hpctune *tuner) {
    if (!tuner) return;
    journal_close(&tuner->journal);
    tuner_check_journal(tuner);
    for (int i = 0; tuner->input && i < tuner->knowledge.field_count; i++)
        free((char *)tuner->input[i].text);
    knowledge_free(&tuner->knowledge);
    free(tuner);
}
