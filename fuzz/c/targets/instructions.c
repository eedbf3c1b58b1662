/* Machine code, for both decoders. */
#include "code/instruction.h"
#include "harness.h"

static int length_by(decoder decode, const uint8_t *code, size_t size) {
    struct instruction found = decode(code, size);
    CHECK(found.length >= 0 && found.length <= 15 && (size_t)found.length <= size);
    CHECK(found.is_branch || !found.destination);
    if (!found.length) return 0;
    /* What follows an instruction changes nothing, and without its last byte it is none. */
    struct instruction alone = decode(code, (size_t)found.length);
    CHECK(alone.length == found.length && alone.destination == found.destination);
    CHECK(alone.is_branch == found.is_branch && alone.is_load_store == found.is_load_store);
    CHECK(!decode(code, (size_t)found.length - 1).length);
    return found.length;
}

bool fuzz(struct input input) {
    size_t size;
    const uint8_t *code = take_rest(&input, &size);
    int x86_64 = length_by(x86_64_instruction, code, size);
    return length_by(aarch64_instruction, code, size) && x86_64;
}
