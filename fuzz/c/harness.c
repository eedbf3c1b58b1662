#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct taken {
    struct taken *next;
    void *memory;
} *taken;

void take(struct input *input, void *into, size_t size) {
    size_t got = size < input->size ? size : input->size;
    memcpy(memset(into, 0, size), input->bytes, got);
    input->bytes += got, input->size -= got;
}

static void *take_block(struct input *input, size_t size) {
    struct taken *block = malloc(sizeof *block);
    *block = (struct taken){taken, malloc(size)};
    take(input, (taken = block)->memory, size);
    return block->memory;
}

char *take_text(struct input *input) {
    return take_block(input, strnlen((const char *)input->bytes, input->size) + 1);
}

uint8_t *take_rest(struct input *input, size_t *size) {
    return take_block(input, *size = input->size);
}

void release_taken(void) {
    for (struct taken *block; (block = taken); free(block))
        taken = block->next, free(block->memory);
}

const char *as_file(const void *bytes, size_t size) {
    static char path[32];
    static int file;
    if (!*path) snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("input", 0));
    CHECK(!ftruncate(file, 0) && pwrite(file, bytes, size, 0) == (ssize_t)size);
    return path;
}

void fail(const char *condition, const char *file, int line) {
    printf("%s:%d: not so: %s\n", file, line, condition);
    fflush(stdout);
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz((struct input){bytes, size});
    release_taken();
    return 0;
}
