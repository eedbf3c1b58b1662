#include "counting.h"

#include <string.h>

#include "instruction.h"

#ifdef __aarch64__
static const decoder decode = aarch64_instruction;
#else
static const decoder decode = x86_64_instruction;
#endif

/* Reading code makes it resident, and a library's call graph may hold megabytes. */
enum { MOST_FUNCTIONS = 16, ENOUGH_INSTRUCTIONS = 20000 };
/* The version of .eh_frame_hdr, and the encodings that every linker gives its fields. */
static const uint8_t USUAL_INDEX[] = {1, 0x1b, 0x03, 0x3b};

static int32_t word_at(const uint8_t *address) {
    int32_t word;
    memcpy(&word, address, sizeof word);
    return word;
}

/* From the unwind table, which stripping keeps. 0 unless a function starts exactly here. */
static size_t function_size(const struct object *object, const uint8_t *start) {
    const ElfW(Phdr) *header = object_header(object, PT_GNU_EH_FRAME);
    if (!header || header->p_memsz < 12) return 0;
    const uint8_t *index = (const uint8_t *)(object->base + header->p_vaddr), *entries = index + 12;
    if (!object_can_read(object, index, header->p_memsz) || memcmp(index, USUAL_INDEX, 4)) return 0;
    size_t low = 0, high = (uint32_t)word_at(index + 8);
    if (high > (header->p_memsz - 12) / 8) return 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const uint8_t *function = index + word_at(entries + 8 * middle);
        if (function < start) low = middle + 1;
        if (function > start) high = middle;
        if (function != start) continue;
        const uint8_t *frame = index + word_at(entries + 8 * middle + 4);
        if (!object_can_read(object, frame, 16) || frame + 8 + word_at(frame + 8) != start)
            return 0;
        size_t size = (uint32_t)word_at(frame + 12);
        return object_can_read(object, start, size) ? size : 0;
    }
    return 0;
}

struct walk {
    const struct object *object;
    const uint8_t *functions[MOST_FUNCTIONS];
    int count;
    struct code_features total;
};

static void note_function(struct walk *walk, const uint8_t *start) {
    for (int i = 0; i < walk->count; i++)
        if (walk->functions[i] == start) return;
    if (walk->count < MOST_FUNCTIONS && function_size(walk->object, start))
        walk->functions[walk->count++] = start;
}

static bool count_function(struct walk *walk, const uint8_t *at) {
    struct code_features total = walk->total;
    const uint8_t *end = at + function_size(walk->object, at);
    while (at < end && total.instructions < ENOUGH_INSTRUCTIONS) {
        struct instruction instruction = decode(at, (size_t)(end - at));
        if (!instruction.length) return false;
        total.instructions++;
        total.loads_stores += instruction.is_load_store, total.branches += instruction.is_branch;
        if (instruction.destination) note_function(walk, at + instruction.destination);
        at += instruction.length;
    }
    walk->total = total;
    return true;
}

struct code_features code_features_at(const struct object *object, const void *code) {
    struct walk walk = {.object = object};
    note_function(&walk, code);
    if (walk.count && count_function(&walk, code))
        for (int i = 1; i < walk.count; i++) count_function(&walk, walk.functions[i]);
    return walk.total;
}
