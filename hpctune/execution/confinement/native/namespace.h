// One namespace for all of a trial's tasks on a node. With one each, they could not read each
// other's memory, and MPI would copy large messages twice.
#pragma once

#include <sys/types.h>

// Finds or makes the namespace, and returns a process that stays in it.
pid_t find_namespace(void);
void enter_namespace(void);
// Processes that have entered stay in it.
void release_namespace(void);
