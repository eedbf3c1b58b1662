// The system calls that change files, and the seccomp filter that hands them to the supervisor.
#pragma once

#include <stdbool.h>

enum action {
    NOTHING,
    OPENS,
    CREATES, // opens, to write it anew
    NAMES,   // adds, removes or renames a folder's entry, and follows no link there
    MAKES,   // the same, for a name that must be new
    REMOVES, // the same, of what may be a folder
    LINKS,   // names it, or follows a link if the flags say so
    TRUNCATES,
    DESCRIBES, // sets its mode, owner, times or attributes
    ENTERS,
};

enum { NONE = -1 };

// The numbers are positions among the call's arguments.
struct operand {
    enum action action;
    int folder, path, flags;
};

struct call {
    int number;
    struct operand operands[2];
};

const struct call *call_numbered(int number);
// For this process and its descendants. Returns the descriptor at which their calls arrive.
int install_filter(void);
bool is_filtered(void);
