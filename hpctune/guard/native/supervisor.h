/* For `run --learn`, `sbatch` and `tune`: the command runs beside the worker, and may go on
   without it. */
#pragma once

#include "command.h"

/* Exits as the command does. Returns if that could not be executed, once the worker knows, or
   with the worker's EXEC if that has another command in place of one that has ended. */
struct message supervise(const struct command *command, const int pipes[4], struct worker *worker,
                         int seconds);
