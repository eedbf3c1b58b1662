/* The thread that polls the monitor, so that waiting can change in the middle of a region. */
#pragma once

/* For a thread that starts teams. The watcher runs until the last such thread has ended, so it
 * never keeps a process alive. If it cannot be started, this call does the polling. */
void watcher_keep_watch(int team);
void watcher_forked(void);
