#include "knowledge.h"

#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "restrictions.h"

static const char MAGIC[] = "hpctune knowledge 1";

struct block {
    struct block *next;
    void *memory;
};

struct reader {
    struct knowledge *knowledge;
    const double *at, *end;
    jmp_buf damaged;
};

static void *keep(struct knowledge *knowledge, void *memory) {
    struct block *block = memory ? malloc(sizeof *block) : NULL;
    if (!block) return free(memory), NULL;
    *block = (struct block){knowledge->blocks, memory};
    knowledge->blocks = block;
    return memory;
}

void *knowledge_allocate(struct knowledge *knowledge, size_t count, size_t size) {
    return keep(knowledge, calloc(count + 1, size));
}

void knowledge_free(struct knowledge *knowledge) {
    for (struct block *block; (block = knowledge->blocks); free(block))
        knowledge->blocks = block->next, free(block->memory);
}

static void require(struct reader *reader, bool condition) {
    if (!condition) longjmp(reader->damaged, 1);
}

static double number(struct reader *reader) {
    require(reader, reader->at < reader->end);
    return *reader->at++;
}

static int whole(struct reader *reader, int least, int most) {
    double found = number(reader);
    require(reader, found >= least && found <= most);
    return (int)found;
}

/* Each thing that is counted takes at least one number. */
static int count(struct reader *reader) {
    ptrdiff_t left = reader->end - reader->at - 1;
    return whole(reader, 0, left < INT_MAX ? (int)left : INT_MAX);
}

static void *array(struct reader *reader, int length, size_t size) {
    void *memory = knowledge_allocate(reader->knowledge, (size_t)length, size);
    require(reader, memory);
    return memory;
}

static const char *text(struct reader *reader) {
    int length = whole(reader, 0, INT_MAX - 8);
    const char *start = (const char *)reader->at;
    require(reader, length / 8 < reader->end - reader->at && !start[length]);
    reader->at += length / 8 + 1;
    return start;
}

static const double *list(struct reader *reader, int *length) {
    *length = count(reader);
    reader->at += *length;
    return reader->at - *length;
}

static const double *column(struct reader *reader) {
    int length;
    const double *numbers = list(reader, &length);
    require(reader, length == reader->knowledge->rows);
    return numbers;
}

static void require_positions(struct reader *reader, const double *numbers, int length, int limit) {
    for (int i = 0; i < length; i++) require(reader, numbers[i] >= 0 && numbers[i] < limit);
}

static struct value *values(struct reader *reader, int *length) {
    struct value *found = array(reader, *length = count(reader), sizeof *found);
    for (struct value *value = found; value < found + *length; value++) {
        value->number = number(reader), value->logarithm = log(value->number);
        value->text = text(reader), value->json = text(reader);
    }
    return found;
}

static void read_inputs(struct reader *reader, struct knowledge *k) {
    k->input_count = whole(reader, 1, k->rows);
    k->fields = array(reader, k->field_count = count(reader), sizeof *k->fields);
    for (struct field *field = k->fields; field < k->fields + k->field_count; field++) {
        int length;
        field->name = text(reader);
        field->is_number = whole(reader, 0, 1), field->is_key = whole(reader, 0, 1);
        field->comparison = whole(reader, ANY, AT_LEAST),
        field->is_restricted = whole(reader, 0, 1);
        field->values = values(reader, &length);
        require(reader, length == k->input_count);
    }
    k->code = list(reader, &k->code_count);
    k->columns = array(reader, k->column_count = count(reader), sizeof *k->columns);
    for (int i = 0; i < k->column_count; i++) k->columns[i] = column(reader);
    require(reader, restrictions_are_sound(k));
}

static void read_term(struct reader *reader, struct term *term) {
    if ((term->side = whole(reader, -1, 1))) {
        term->metric = whole(reader, 0, reader->knowledge->metric_count - 1);
        term->reacts = whole(reader, 0, 1), term->is_strict = whole(reader, 0, 1);
    }
    term->values = column(reader);
    if (term->side) term->bounds = column(reader);
}

static void read_goal(struct reader *reader, struct knowledge *k, struct goal *goal) {
    goal->name = text(reader);
    goal->cost = column(reader), goal->cost_std = column(reader);
    goal->clusters = array(reader, k->input_count, sizeof *goal->clusters);
    for (struct cluster *each = goal->clusters; each < goal->clusters + k->input_count; each++) {
        each->is_usable = whole(reader, 0, 1), each->serves_others = whole(reader, 0, 1);
        each->rows = list(reader, &each->count);
        require(reader, each->count <= k->rows);
        require_positions(reader, each->rows, each->count, k->rows);
    }
    goal->constraints = array(reader, goal->count = count(reader), sizeof *goal->constraints);
    for (struct constraint *each = goal->constraints; each < goal->constraints + goal->count;
         each++) {
        each->terms = array(reader, each->count = count(reader), sizeof *each->terms);
        for (int i = 0; i < each->count; i++) read_term(reader, &each->terms[i]);
    }
}

static void read_all(struct reader *reader, struct knowledge *k) {
    require(reader, !strcmp(text(reader), MAGIC));
    k->journal = text(reader), k->revision = text(reader), k->node_type = text(reader);
    k->format = whole(reader, 1, 1000), k->reaction = whole(reader, 0, 1000);
    k->distance = whole(reader, LOG, NORMALIZED), k->rows = count(reader);
    read_inputs(reader, k);
    k->knobs = array(reader, k->knob_count = count(reader), sizeof *k->knobs);
    for (struct knob *knob = k->knobs; knob < k->knobs + k->knob_count; knob++) {
        int length;
        knob->name = text(reader), knob->values = values(reader, &length);
        require_positions(reader, knob->codes = column(reader), k->rows, length);
    }
    k->metrics = array(reader, k->metric_count = count(reader), sizeof *k->metrics);
    for (struct metric *metric = k->metrics; metric < k->metrics + k->metric_count; metric++)
        metric->name = text(reader), metric->mean = column(reader), metric->std = column(reader);
    k->confirmed = column(reader), k->measured = column(reader), k->runs = column(reader);
    k->is_last_resort = column(reader);
    k->goals = array(reader, k->goal_count = count(reader), sizeof *k->goals);
    for (int i = 0; i < k->goal_count; i++) read_goal(reader, k, &k->goals[i]);
    require(reader, k->goal_count && !strcmp(text(reader), MAGIC));
}

bool knowledge_starts(const void *bytes, size_t size) {
    return size > 8 + sizeof MAGIC && !memcmp((const char *)bytes + 8, MAGIC, sizeof MAGIC - 2);
}

bool knowledge_read(struct knowledge *knowledge, void *bytes, size_t size) {
    if (!keep(knowledge, bytes)) return false;
    struct reader reader = {.knowledge = knowledge, .at = bytes};
    reader.end = reader.at + size / sizeof(double);
    if (setjmp(reader.damaged)) return false;
    read_all(&reader, knowledge);
    return true;
}
