/* An export for the C library, with its postfix programs; then steps on what was loaded. */
#include <fcntl.h>
#include <math.h>

#include "harness.h"
#include "tuner_state.h"

static void step(hpctune *tuner, double observed) {
    const struct knowledge *k = &tuner->knowledge;
    int relaxed = hpctune_begin(tuner);
    CHECK(relaxed >= -1 && relaxed <= tuner->goal->count);
    for (int i = 0; i < k->knob_count && i < 4; i++) {
        hpctune_knob(tuner, k->knobs[i].name, 0);
        CHECK(!hpctune_knob_text(tuner, k->knobs[i].name, NULL) == (relaxed < 0));
    }
    for (int i = 0; i < k->metric_count && i < 4; i++) {
        hpctune_record(tuner, k->metrics[i].name, observed);
        CHECK(hpctune_ratio(tuner, k->metrics[i].name) >= 0);
    }
    hpctune_end(tuner);
}

/* A measured input, or one beside it. */
static void give_input(hpctune *tuner, int measured, double factor) {
    const struct knowledge *k = &tuner->knowledge;
    for (const struct field *field = k->fields; field < k->fields + k->field_count; field++) {
        const struct value *value = &field->values[measured % k->input_count];
        if (field->is_number)
            hpctune_input(tuner, field->name, factor * value->number);
        else
            hpctune_input_text(tuner, field->name, isnan(factor) ? NULL : value->text);
    }
}

bool fuzz(struct input input) {
    static const double factors[] = {1, 1.5, 0, -1e300, 1e-320, NAN};
    /* For anything else, the library would start hpctune. */
    if (!knowledge_starts(input.bytes, input.size)) return false;
    hpctune *tuner = hpctune_open(as_file(input.bytes, input.size));
    if (!tuner) return false;
    /* As if it were open, since the input names its folder. */
    tuner->journal.id[0] = 1, tuner->journal.file = open("/dev/null", O_WRONLY);
    const struct knowledge *k = &tuner->knowledge;
    for (int goal = 0; goal < k->goal_count && goal < 3; goal++) {
        CHECK(!hpctune_set_state(tuner, k->goals[goal].name));
        for (int i = 0; i < 6; i++) {
            give_input(tuner, i, factors[i]);
            step(tuner, factors[5 - i]);
            if (i == 2 && k->metric_count) hpctune_set_limit(tuner, k->metrics[0].name, 2);
        }
    }
    hpctune_close(tuner);
    return true;
}
