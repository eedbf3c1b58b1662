#include "arguments.h"

#include <stdlib.h>
#include <string.h>

/* Every other option takes a value. */
static const char *const FLAGS[] = {"--all-knobs",   "--resize", "--strict", "--tune", "--dry-run",
                                    "--trials-only", "--record", "--help",   "-h",     NULL};

size_t count_of(char *const *words) {
    size_t count = 0;
    while (words[count]) count++;
    return count;
}

static bool is_option(const char *word, const char *name) {
    return strcspn(word, "=") == strlen(name) && !strncmp(word, name, strlen(name));
}

static bool is_flag(const char *word) {
    for (const char *const *flag = FLAGS; *flag; flag++)
        if (!strcmp(word, *flag)) return true;
    return false;
}

static void add_pair(struct arguments *parsed, char **pairs, char *pair) {
    if (pairs && strchr(pair, '='))
        pairs[count_of(pairs)] = pair;
    else
        parsed->is_invalid = true;
}

struct arguments arguments_parse(char **all) {
    size_t count = count_of(all);
    struct arguments parsed = {
        .all = all,
        .words = all + count,
        .inputs = calloc(count, sizeof(char *)),
        .defaults = calloc(count, sizeof(char *)),
        .is_run = !strcmp(*all, "run"),
        .is_render = !strcmp(*all, "render"),
        .is_sbatch = !strcmp(*all, "sbatch"),
        .is_tune = !strcmp(*all, "tune"),
    };
    for (char **at = all + 1; *at; at++) {
        char *word = *at;
        bool is_last = !strcmp(word, "--");
        if (is_last || word[0] != '-' || !word[1]) {
            if (at[is_last]) parsed.words = at + is_last;
            if (is_last || parsed.is_run || parsed.is_sbatch || parsed.is_tune) break;
        } else if (is_flag(word)) {
            parsed.is_strict |= is_option(word, "--strict");
            parsed.omits_command |=
                is_option(word, "--dry-run") || is_option(word, "--trials-only");
            parsed.is_invalid |= is_option(word, "--help") || is_option(word, "-h");
        } else {
            char *value = strchr(word, '=') ? strchr(word, '=') + 1 : *++at;
            if (!value) {
                parsed.is_invalid = true;
                break;
            }
            if (is_option(word, "--input")) add_pair(&parsed, parsed.inputs, value);
            if (is_option(word, "--default")) add_pair(&parsed, parsed.defaults, value);
            parsed.learns |= is_option(word, "--learn");
            parsed.has_launcher |= is_option(word, "--launcher");
        }
    }
    return parsed;
}
