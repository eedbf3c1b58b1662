/* What the targets share. They write only to files in memory, or below the current folder. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct input {
    const uint8_t *bytes;
    size_t size;
};

/* Each target has this. Returns whether the input got past the checks, as every seed must. */
bool fuzz(struct input input);

/* The next bytes, and zeros once they run out. */
void take(struct input *input, void *into, size_t size);
/* Up to the next zero byte. It lasts for this run, and has no room after its end. */
char *take_text(struct input *input);
/* The rest, likewise. */
uint8_t *take_rest(struct input *input, size_t *size);
void release_taken(void);

/* Makes these bytes the content of a file in memory, and returns its path. */
const char *as_file(const void *bytes, size_t size);

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
_Noreturn void fail(const char *condition, const char *file, int line);
