/* The parts of a binary that the loader does not check: its notes, its unwind index and its code.
 * The input says where they are, and the rest of it is the one loaded segment. */
#include <string.h>

#include "code/counting.h"
#include "harness.h"

bool fuzz(struct input input) {
    struct {
        uint16_t notes, notes_size, notes_alignment, index, index_size, function;
    } at;
    take(&input, &at, sizeof at);
    size_t size;
    const uint8_t *segment = take_rest(&input, &size);
    const ElfW(Phdr) headers[] = {
        {PT_LOAD, PF_R | PF_X, .p_filesz = size, .p_memsz = size},
        {PT_NOTE, .p_vaddr = at.notes, .p_memsz = at.notes_size, .p_align = at.notes_alignment},
        {PT_GNU_EH_FRAME, .p_vaddr = at.index, .p_memsz = at.index_size},
    };
    struct object object = {(uintptr_t)segment, NULL, headers, 3};
    char id[BUILD_ID_SIZE];
    object_build_id(&object, id);
    CHECK(strspn(id, "0123456789abcdef") == strlen(id));
    struct code_features code = code_features_at(&object, segment + at.function);
    CHECK(code.branches <= code.instructions && code.loads_stores <= code.instructions);
    return *id && code.instructions;
}
