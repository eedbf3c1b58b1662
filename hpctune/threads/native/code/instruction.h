/* As much of an instruction as the code features need. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct instruction {
    int length;          /* 0 if it is unknown, or cut short */
    bool is_load_store;  /* has an operand in memory; a push or a prefetch has none */
    bool is_branch;      /* a jump, call or return */
    int32_t destination; /* of a direct call or unconditional jump, from its own start; else 0 */
};

typedef struct instruction (*decoder)(const uint8_t *code, size_t available);

struct instruction x86_64_instruction(const uint8_t *code, size_t available);
struct instruction aarch64_instruction(const uint8_t *code, size_t available);
