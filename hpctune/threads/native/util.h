#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* A preloaded library's thread-local data is static, which makes it fast to reach. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

static inline bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && *value;
}

/* What follows the prefix, or NULL if the text does not start with it. */
static inline const char *after(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) ? NULL : text + length;
}

/* Skips blanks, reads digits and moves on. strtoull needs glibc 2.38 when it is built there. */
static inline uint64_t take_number(const char **text) {
    uint64_t number = 0;
    *text += strspn(*text, " \t");
    while (**text >= '0' && **text <= '9') number = 10 * number + (uint64_t)(*(*text)++ - '0');
    return number;
}
