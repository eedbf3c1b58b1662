/* This process's signals, limits and streams, which are the job's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Changes what the guard needs changed. */
void process_borrow(void);
/* As it was inherited, before a command takes it over. */
void process_restore(void);
bool process_was_ignoring(int signal_number);
/* For a process that becomes hpctune's Python, and never the command. */
void process_widen_limits(void);
/* One line with the job's soft limit for each resource, in order. */
void process_tell_limits(int descriptor);
/* Where hpctune's messages go, in place of stderr. The command does not inherit it. */
void process_log_to(int descriptor);
int process_log(void);

double now(void);
bool write_all(int descriptor, const void *bytes, size_t size);
/* One line in the log. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* As the process with this wait status did. */
_Noreturn void exit_like(int status);
/* Writes to stdout, and exits. */
_Noreturn void finish(int status, const char *output, size_t size);
