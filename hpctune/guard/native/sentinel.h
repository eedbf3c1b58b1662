/* An idle child, which tells whether a signal was sent to the guard alone, or to its children too.
   A program may count signals: GROMACS stops sooner at the second, and srun gives up its step. */
#pragma once

#include <stdbool.h>

/* With the signals to be watched blocked. Returns what `sentinel_got` reads, or -1. */
int sentinel_start(void);
bool sentinel_got(int sentinel, int number);
void sentinel_end(int sentinel);
