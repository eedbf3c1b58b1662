/* The job's log, and the notice that no line was caught. */
#pragma once

/* In the job script's own process, keeps its stderr, wherever the script later sends its own. */
void log_start(void);
/* A descriptor that is closed on exec, or -1. */
int log_descriptor(void);
void log_line(const char *start, const char *end);

void note_example(char *const *words);
void cancel_notice(void);
/* Does nothing in other processes than the job script's own. */
void give_notice(void);
