#include "instruction.h"

struct instruction aarch64_instruction(const uint8_t *code, size_t available) {
    if (available < 4) return (struct instruction){0};
    uint32_t word = code[0] | code[1] << 8 | code[2] << 16 | (uint32_t)code[3] << 24;
    bool is_direct = (word & 0x7c000000) == 0x14000000;
    bool is_conditional = (word & 0x7c000000) == 0x34000000 || (word & 0xff000000) == 0x54000000;
    bool is_scalable_access = (word & 0x9e000000) == 0x84000000;
    return (struct instruction){
        .length = 4,
        .is_load_store = (word & 0x0a000000) == 0x08000000 || is_scalable_access,
        .is_branch = is_direct || is_conditional || (word & 0xfe000000) == 0xd6000000,
        .destination = is_direct ? (int32_t)(word << 6) / 16 : 0,
    };
}
