/* Builds a line in a buffer of the caller's, and cuts it short where that is full. */
#pragma once
#include <stddef.h>

struct text {
    char *bytes;
    size_t size, length;
};

__attribute__((format(printf, 2, 3))) void text_put(struct text *text, const char *format, ...);
/* With two decimals. Not %f, which writes a comma in some locales. */
void text_put_decimal(struct text *text, double value);
