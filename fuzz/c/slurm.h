/* Slurm's side of SPANK, for one task at a time of job 7. */
#pragma once
#include <slurm/spank.h>
#include <stdint.h>

extern spank_context_t slurm_context;

/* With a copy of this process's environment. */
spank_t task_begin(uint32_t step);
/* Ends the task, and gives this process its environment. */
void task_become(spank_t task);
