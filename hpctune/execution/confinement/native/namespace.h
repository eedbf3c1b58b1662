// One namespace for all of a trial's tasks on a node. With one each, they could not read each
// other's memory, and MPI would copy large messages twice.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Finds or makes the namespace, and returns a process that stays in it.
pid_t find_namespace(void);
void enter_namespace(void);
// A user namespace knows one user and one group, and an overlay can copy nothing of another's.
bool is_foreign(const char *path);
// Lets that process write in this folder, if a foreign one above it is in the way.
void open_foreign_folder(pid_t process, const char *folder);
// Processes that have entered stay in it.
void release_namespace(void);
