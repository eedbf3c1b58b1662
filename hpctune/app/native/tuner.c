/* The functions of hpctune.h. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "hpctune.h"
#include "journal.h"
#include "loading.h"
#include "reaction.h"
#include "selection.h"

enum { TIME, THROUGHPUT }; /* among the journal's metrics */
enum { KEPT_BITS = 12, MOST_WARNINGS = 8 };

/* Choices are kept, as selecting takes far longer than a step may. */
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

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Once for each kind of trouble. */
static int warn(hpctune *tuner, const char *trouble, const char *subject) {
    for (const char **told = tuner->warnings;
         told < tuner->warnings + MOST_WARNINGS && *told != trouble; told++) {
        if (*told) continue;
        fprintf(stderr, "hpctune: warning: %s: %s\n", *told = trouble, subject);
        break;
    }
    return -1;
}

static void pursue(hpctune *tuner, struct goal *goal) {
    for (int metric = 0; metric < tuner->knowledge.metric_count; metric++) {
        struct reaction *reaction = &tuner->reactions[metric];
        reaction->is_watched = false;
        for (const struct constraint *each = goal->constraints;
             each < goal->constraints + goal->count; each++)
            for (int i = 0; i < each->count; i++)
                reaction->is_watched |= each->terms[i].reacts && each->terms[i].metric == metric;
        if (!reaction->is_watched) reaction_reset(reaction), tuner->ratios[metric] = 1;
    }
    tuner->goal = goal, tuner->is_input_new = true;
}

static int place_of(hpctune *tuner, const char *metric) {
    int known = tuner->journal.metric_count, place = journal_metric(&tuner->journal, metric);
    if (place < known) return place;
    tuner->step.metrics[place] = NAN;
    for (int i = 0; i < tuner->knowledge.metric_count; i++)
        if (!strcmp(tuner->knowledge.metrics[i].name, metric)) tuner->places[i] = place;
    return place;
}

static bool prepare(hpctune *tuner) {
    struct knowledge *k = &tuner->knowledge;
    size_t metrics = (size_t)k->metric_count;
    double *rings = knowledge_allocate(k, metrics * (size_t)k->reaction, sizeof *rings);
    tuner->reactions = knowledge_allocate(k, metrics, sizeof *tuner->reactions);
    tuner->ratios = knowledge_allocate(k, metrics, sizeof *tuner->ratios);
    tuner->places = knowledge_allocate(k, metrics, sizeof *tuner->places);
    tuner->scratch = knowledge_allocate(k, (size_t)k->rows, sizeof *tuner->scratch);
    tuner->streaks = knowledge_allocate(k, (size_t)k->rows, sizeof *tuner->streaks);
    tuner->input = knowledge_allocate(k, (size_t)k->field_count, sizeof *tuner->input);
    if (!rings || !tuner->reactions || !tuner->ratios || !tuner->places || !tuner->scratch ||
        !tuner->streaks || !tuner->input)
        return false;
    for (int i = 0; i < k->metric_count; i++) {
        tuner->reactions[i] =
            (struct reaction){.steps = k->reaction, .ring = rings + i * k->reaction};
        reaction_reset(&tuner->reactions[i]);
        tuner->ratios[i] = 1, tuner->places[i] = -1;
    }
    for (int i = 0; i < k->field_count; i++) {
        /* A field may be left out if the measured inputs do not differ in it. */
        const struct field *field = &k->fields[i];
        bool is_constant = true;
        for (int other = 1; other < k->input_count; other++)
            is_constant &= !strcmp(field->values[other].text, field->values[0].text);
        tuner->input[i].number = NAN;
        if (is_constant && field->is_number)
            hpctune_input(tuner, field->name, field->values[0].number);
        if (is_constant && !field->is_number)
            hpctune_input_text(tuner, field->name, field->values[0].text);
    }
    tuner->journal.knowledge = k, tuner->step.input = tuner->input, tuner->step.row = -1;
    tuner->clock_offset = seconds_on(CLOCK_REALTIME) - seconds_on(CLOCK_MONOTONIC);
    place_of(tuner, "time"), place_of(tuner, "throughput");
    pursue(tuner, k->goals);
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

static void check_journal(hpctune *tuner) {
    if (tuner->journal.error)
        warn(tuner, "steps are not recorded, since the journal cannot be written",
             strerror(tuner->journal.error));
}

void hpctune_close(hpctune *tuner) {
    if (!tuner) return;
    journal_close(&tuner->journal);
    check_journal(tuner);
    for (int i = 0; tuner->input && i < tuner->knowledge.field_count; i++)
        free((char *)tuner->input[i].text);
    knowledge_free(&tuner->knowledge);
    free(tuner);
}

static int field_named(hpctune *tuner, const char *name) {
    for (int i = 0; tuner && i < tuner->knowledge.field_count; i++)
        if (!strcmp(tuner->knowledge.fields[i].name, name)) return i;
    return tuner ? warn(tuner, "the campaign has no such input field", name) : -1;
}

void hpctune_input(hpctune *tuner, const char *field, double value) {
    int at = field_named(tuner, field);
    if (at < 0 || tuner->input[at].number == value) return;
    free((char *)tuner->input[at].text);
    tuner->input[at] = (struct value){.number = value, .logarithm = value > 0 ? log(value) : 0};
    tuner->is_input_new = true;
}

void hpctune_input_text(hpctune *tuner, const char *field, const char *text) {
    int at = field_named(tuner, field);
    if (at < 0 || (tuner->input[at].text && !strcmp(tuner->input[at].text, text))) return;
    free((char *)tuner->input[at].text);
    tuner->input[at] = (struct value){.number = NAN, .text = strdup(text)};
    tuner->is_input_new = true;
}

static int find_cluster(hpctune *tuner) {
    const struct knowledge *k = &tuner->knowledge;
    for (int i = 0; i < k->field_count; i++) {
        const struct field *field = &k->fields[i];
        bool has_value =
            isfinite(tuner->input[i].number) || (!field->is_number && tuner->input[i].text);
        if (!has_value && (field->is_number || field->is_key))
            return warn(tuner, "steps run untuned until this input field has a value of its kind",
                        field->name);
    }
    int cluster = nearest_input(k, tuner->goal, tuner->input, tuner->scratch);
    return cluster >= 0
               ? cluster
               : warn(tuner, "a step runs untuned", "nothing was measured for its input_keys");
}

static uint64_t mixed(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) + 0x9e3779b97f4a7c15u;
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9u;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111ebu;
    return hash ^ hash >> 31;
}

static const struct kept *choose(hpctune *tuner) {
    const struct knowledge *k = &tuner->knowledge;
    uint64_t key = mixed(mixed(mixed(1, tuner->generation), (uint64_t)(tuner->goal - k->goals)),
                         (uint64_t)tuner->step.cluster);
    for (int i = 0; i < k->metric_count; i++)
        if (tuner->reactions[i].is_watched) key = mixed(key, (uint64_t)tuner->reactions[i].level);
    for (int i = 0; i < k->field_count; i++) {
        uint64_t bits;
        memcpy(&bits, &tuner->input[i].number, sizeof bits);
        if (k->fields[i].is_restricted) key = mixed(key, bits);
    }
    struct kept *kept = &tuner->kept[key >> (64 - KEPT_BITS)];
    if (kept->key != key) {
        kept->key = key;
        kept->row = best_row(k, tuner->goal, tuner->step.cluster, tuner->input, tuner->ratios,
                             tuner->scratch, &kept->relaxed);
    }
    return kept;
}

int hpctune_begin(hpctune *tuner) {
    if (!tuner) return -1;
    if (tuner->is_input_new) tuner->step.cluster = find_cluster(tuner);
    tuner->is_input_new = tuner->is_stepping = false, tuner->step.row = -1;
    if (tuner->step.cluster < 0) return -1;
    const struct kept *kept = choose(tuner);
    if ((tuner->step.row = kept->row) < 0)
        return warn(tuner, "a step runs untuned",
                    "no measured configuration is valid for its input");
    for (int i = 0; i < tuner->journal.metric_count; i++) tuner->step.metrics[i] = NAN;
    tuner->is_stepping = true, tuner->items = 1, tuner->unfit = NULL;
    tuner->began = seconds_on(CLOCK_MONOTONIC);
    return kept->relaxed;
}

static const struct value *knob_named(hpctune *tuner, const char *name) {
    if (!tuner || tuner->step.row < 0) return NULL;
    const struct knowledge *k = &tuner->knowledge;
    for (const struct knob *knob = k->knobs; knob < k->knobs + k->knob_count; knob++)
        if (!strcmp(knob->name, name)) return &knob->values[(int)knob->codes[tuner->step.row]];
    warn(tuner, "the campaign has no such knob", name);
    return NULL;
}

double hpctune_knob(hpctune *tuner, const char *knob, double fallback) {
    const struct value *value = knob_named(tuner, knob);
    if (value && isnan(value->number))
        warn(tuner, "this knob is text; use hpctune_knob_text", knob);
    return value && !isnan(value->number) ? value->number : fallback;
}

const char *hpctune_knob_text(hpctune *tuner, const char *knob, const char *fallback) {
    const struct value *value = knob_named(tuner, knob);
    return value ? value->text : fallback;
}

void hpctune_record(hpctune *tuner, const char *metric, double value) {
    if (!tuner || !tuner->is_stepping) return;
    int place = place_of(tuner, metric);
    if (place < 0) {
        warn(tuner, "this is no name for a metric, or one too many", metric);
        return;
    }
    tuner->step.metrics[place] = value;
    if (!isfinite(value)) tuner->unfit = tuner->journal.metrics[place];
}

void hpctune_items(hpctune *tuner, double items) {
    if (tuner) tuner->items = items;
}

static void end_badly(hpctune *tuner, const char *status, const char *reason) {
    long *streak = &tuner->streaks[tuner->step.row];
    tuner->is_stepping = false, tuner->step.finished = seconds_on(CLOCK_REALTIME);
    journal_add_failure(&tuner->journal, &tuner->step, status, reason, *streak);
    *streak = 0;
    check_journal(tuner);
}

void hpctune_fail(hpctune *tuner, const char *reason) {
    if (tuner && tuner->is_stepping) end_badly(tuner, "failed", reason ? reason : "");
}

void hpctune_end(hpctune *tuner) {
    if (!tuner || !tuner->is_stepping) return;
    double now = seconds_on(CLOCK_MONOTONIC), *metrics = tuner->step.metrics;
    if (tuner->unfit) {
        char reason[LONGEST_NAME + 32];
        snprintf(reason, sizeof reason, "metric %s is not finite", tuner->unfit);
        end_badly(tuner, "invalid", reason);
        return;
    }
    if (isnan(metrics[TIME])) metrics[TIME] = now - tuner->began;
    if (isnan(metrics[THROUGHPUT]))
        metrics[THROUGHPUT] = tuner->items / (metrics[TIME] ? metrics[TIME] : 1e-9);
    int row = tuner->step.row;
    tuner->is_stepping = false, tuner->streaks[row]++,
    tuner->step.finished = now + tuner->clock_offset;
    journal_add(&tuner->journal, &tuner->step);
    check_journal(tuner);
    for (int i = 0; i < tuner->knowledge.metric_count; i++) {
        const struct metric *metric = &tuner->knowledge.metrics[i];
        struct reaction *reaction = &tuner->reactions[i];
        if (reaction->is_watched && tuner->places[i] >= 0 &&
            reaction_note(reaction, metric->mean[row], metric->std[row], metrics[tuner->places[i]]))
            tuner->ratios[i] = reaction_ratio(reaction);
    }
}

int hpctune_set_state(hpctune *tuner, const char *state) {
    for (int i = 0; tuner && i < tuner->knowledge.goal_count; i++)
        if (!strcmp(tuner->knowledge.goals[i].name, state))
            return pursue(tuner, &tuner->knowledge.goals[i]), 0;
    return tuner ? warn(tuner, "the campaign has no such state", state) : -1;
}

int hpctune_set_limit(hpctune *tuner, const char *metric, double limit) {
    if (!tuner) return -1;
    const struct goal *goal = tuner->goal;
    for (const struct constraint *each = goal->constraints; each < goal->constraints + goal->count;
         each++) {
        for (struct term *term = each->terms; term < each->terms + each->count; term++) {
            if (!term->side || strcmp(tuner->knowledge.metrics[term->metric].name, metric))
                continue;
            tuner->generation += !term->is_moved || term->moved_to != limit;
            term->is_moved = true, term->moved_to = limit;
            return 0;
        }
    }
    return warn(tuner, "the goal has no limit on this metric", metric);
}

double hpctune_ratio(hpctune *tuner, const char *metric) {
    for (int i = 0; tuner && i < tuner->knowledge.metric_count; i++)
        if (!strcmp(tuner->knowledge.metrics[i].name, metric)) return tuner->ratios[i];
    return 1;
}
