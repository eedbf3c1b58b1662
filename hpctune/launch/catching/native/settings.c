#include "settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *variable, *fields; /* the second with a NUL for each separator */

size_t count_of(char *const *words) {
    size_t count = 0;
    while (words && words[count]) count++;
    return count;
}

unsigned long number_at(const char *text) {
    unsigned long number = 0;
    while (text && *text >= '0' && *text <= '9') number = 10 * number + (unsigned)(*text++ - '0');
    return number;
}

static char **place_in(char *const *variables, const char *name) {
    for (; variables && *variables; variables++)
        if (!strncmp(*variables, name, strlen(name))) return (char **)variables;
    return NULL;
}

const char *value_in(char *const *variables, const char *name) {
    char **place = place_in(variables, name);
    return place ? *place + strlen(name) : NULL;
}

/* Not unsetenv, which bash replaces with one for its own variables. */
static void remove_variable(char **place) {
    for (; *place; place++) place[0] = place[1];
}

static void remove_from_preloads(const char *library) {
    char **place = place_in(environ, PRELOAD), *shorter;
    const char *list = value_in(environ, PRELOAD), *entry = list ? strstr(list, library) : NULL;
    if (!entry) return;
    const char *rest = entry + strlen(library);
    int before = entry == list ? 0 : (int)(entry - list) - 1;
    if (entry == list && !*rest)
        remove_variable(place);
    else if (asprintf(&shorter, PRELOAD "%.*s%s", before, list, rest + (entry == list)) > 0)
        *place = shorter;
}

static bool adopt(char *text) {
    char *split = strdup(text + strlen(SETTINGS));
    if (!split) return false;
    for (char *at = split; (at = strchr(at, SEPARATOR));) *at++ = '\0';
    variable = text;
    fields = split;
    return true;
}

bool settings_take(void) {
    char **place = place_in(environ, SETTINGS);
    if (!place || (*place)[strlen(*place) - 1] != SEPARATOR || !adopt(*place)) return false;
    remove_variable(place);
    if (setting(LIBRARY)) remove_from_preloads(setting(LIBRARY));
    return setting(LIBRARY) && setting(MARKER) && setting(NOTICE);
}

void settings_add(enum tag tag, const char *value) {
    char *longer;
    if (asprintf(&longer, "%s%c%s%c", variable, tag, value, SEPARATOR) > 0) adopt(longer);
}

const char *settings_variable(void) { return variable; }

const char *setting_after(const char *earlier, enum tag tag) {
    const char *field = earlier ? earlier + strlen(earlier) + 1 : fields;
    for (; field && *field; field += strlen(field) + 1)
        if (*field == (char)tag) return field + 1;
    return NULL;
}

const char *setting(enum tag tag) { return setting_after(NULL, tag); }

const char *setting_next_to(const char *earlier, enum tag tag) {
    const char *field = earlier + strlen(earlier) + 1;
    return *field == (char)tag ? field + 1 : NULL;
}
