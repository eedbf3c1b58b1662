#include <string.h>

#include "instruction.h"

/* What follows each opcode:
 *
 *   .  nothing          b  a byte              z  two or four bytes   v  two, four or eight
 *   m  an operand       B  that, and a byte    Z  that, and z         n  one that is not accessed
 *   j  a short jump     J  a conditional one   C  a call or jump      r  R  a return
 *   s  implied memory   o  an address          e  enter's three bytes
 *   t  T  f             an operand whose register field decides
 *   p  a prefix         V  a vector prefix     x  no instruction */
/* clang-format off */
static const char ONE_BYTE[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp" "................" "xxVmppppzZbBssss" "jjjjjjjjjjjjjjjj"
    "BZxBmmmmmmmmmnmm" "..........x....." "oooossssbzssssss" "bbbbbbbbvvvvvvvv"
    "BBRrVVBZe.Rr.bxr" "mmmmxxxsmmmmmmmm" "jjjjbbbbCCxj...." "p.pp..tT......mf";
static const char AFTER_0F[] =
    "mmmmx.....x.xn.B" "mmmmmmmmnnnnnnnn" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "JJJJJJJJJJJJJJJJ" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */
enum { LONGEST = 15 };

static char form_in_map(int map, const uint8_t **at) {
    uint8_t opcode = *(*at)++;
    if (map == 1) return AFTER_0F[opcode];
    return map == 3 ? 'B' : map == 2 || map == 5 || map == 6 ? 'm' : 'x';
}

/* Moves past the opcode. */
static char form_at(const uint8_t **at) {
    const uint8_t first = *(*at)++, second = **at;
    switch (first) {
        case 0x0f:
            if (second != 0x38 && second != 0x3a) return form_in_map(1, at);
            return *at += 1, form_in_map(second == 0x38 ? 2 : 3, at);
        case 0xc5:
            return *at += 1, form_in_map(1, at);
        case 0xc4:
            return *at += 2, form_in_map(second & 31, at);
        case 0x62:
            return *at += 3, form_in_map(second & 7, at);
        case 0x8f:
            return second & 0x38 ? 'x' : 'm'; /* else AMD's abandoned XOP */
        default:
            return ONE_BYTE[first];
    }
}

static int operand_length(const uint8_t *operand) {
    int mode = operand[0] >> 6, base = operand[0] & 7;
    if (mode == 3) return 1;
    bool is_indexed = base == 4;
    if (is_indexed) base = operand[1] & 7;
    return 1 + is_indexed + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

struct instruction x86_64_instruction(const uint8_t *code, size_t available) {
    uint8_t bytes[2 * LONGEST] = {0};
    memcpy(bytes, code, available < LONGEST ? available : LONGEST);
    const uint8_t *at = bytes;
    bool is_narrow = false, is_wide = false, has_short_address = false;
    for (; ONE_BYTE[*at] == 'p'; at++) {
        is_narrow |= *at == 0x66, has_short_address |= *at == 0x67;
        is_wide = (*at & 0xf8) == 0x48;
    }
    char form = form_at(&at);
    int word = is_narrow && !is_wide ? 2 : 4, field = *at >> 3 & 7;
    struct instruction found = {
        .is_load_store = form == 's' || form == 'o',
        .is_branch = strchr("jJCrR", form) || (form == 'f' && field >= 2 && field <= 5),
    };
    if (strchr("mBZntTf", form)) {
        found.is_load_store = form != 'n' && *at >> 6 != 3;
        at += operand_length(at);
    }
    if (form == 'C') {
        uint32_t distance;
        memcpy(&distance, at, sizeof distance);
        found.destination = (int32_t)(distance + (uint32_t)(at + 4 - bytes));
    }
    switch (form) {
        case 'x':
            return (struct instruction){0};
        case 'b':
        case 'B':
        case 'j':
            at += 1;
            break;
        case 'R':
            at += 2;
            break;
        case 'e':
            at += 3;
            break;
        case 'J':
        case 'C':
            at += 4;
            break;
        case 'z':
        case 'Z':
            at += word;
            break;
        case 'v':
            at += is_wide ? 8 : word;
            break;
        case 'o':
            at += has_short_address ? 4 : 8;
            break;
        case 't':
            at += field < 2;
            break;
        case 'T':
            at += field < 2 ? word : 0;
            break;
    }
    found.length = (int)(at - bytes);
    return found.length <= LONGEST && (size_t)found.length <= available ? found
                                                                        : (struct instruction){0};
}
