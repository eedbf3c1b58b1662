/* For `tune`: a process between the guard and its worker, which leaves no trial behind. The guard
   cannot do that itself, since it may have inherited children that are the job's own. */
#pragma once

#include <signal.h>

#define REAPER_STOP SIGRTMIN /* asks it to end the worker, and is sent when the guard dies */
#define REAPER_SECONDS 15    /* the longest that it then takes */

/* Returns in a new child. This process exits as that child does, after all of its descendants. */
void reaper_fork(void);
