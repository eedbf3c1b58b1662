/* The guard of `hpctune tune`, whose worker runs trials before the command. */
#pragma once

#include "arguments.h"

/* `seconds` is how long the worker may take before its trials. */
_Noreturn void guard_tune(const struct arguments *arguments, int seconds);
