/* Section 6.4.2: ranks the mixture's experts by how well each has predicted the environment. */
#pragma once
#include "thesis.h"

/* Learns from each new reading of the load, whose features these are. */
void selector_note_reading(struct process_memory *process, struct cpu_load load,
                           const double *features);
/* The expert with the least expected error, or -1. `excluded` has a bit for each expert. */
int selector_best(const struct process_memory *process, const double *features, uint32_t excluded);
