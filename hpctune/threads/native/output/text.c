#include "text.h"

#include <stdarg.h>
#include <stdio.h>

#include "util.h"

void text_put(struct text *text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int added = vsnprintf(text->bytes + text->length, text->size - text->length, format, values);
    va_end(values);
    text->length = LESSER(text->length + (size_t)GREATER(added, 0), text->size - 1);
}

void text_put_decimal(struct text *text, double value) {
    unsigned long hundredths = (unsigned long)(100 * value + 0.5);
    text_put(text, "%lu.%02lu", hundredths / 100, hundredths % 100);
}
