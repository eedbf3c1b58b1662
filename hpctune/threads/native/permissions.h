/* Which regions may be resized. hpctune/launch/permissions.py writes the text, in words:
 *
 *   CRC       first: the CRC-32 of all that follows its blank, as eight hexadecimal digits
 *   all       the user permits every region that is not refused
 *   @P:B      the offsets that follow lie in the binary with build id B, in the program with id P
 *   +OFFSET   permitted;  ~OFFSET  permitted, but only checked with one thread or all
 *   -OFFSET   refused
 */
#pragma once
#include <stdint.h>

enum permission { RESIZE_NEVER, RESIZE_TO_ONE, RESIZE_FREELY };

/* The words after the checksum, or NULL if it does not hold. */
const char *permissions_verified(const char *text);
enum permission permission_for(const char *words, const char *program_id, const char *binary_id,
                               uintptr_t offset);
