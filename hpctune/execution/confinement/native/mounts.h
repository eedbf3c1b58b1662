// What a trial's mount namespace shows.
#pragma once

#include <stdbool.h>

// In a new namespace: nothing that is written reaches the user's files.
void arrange_mounts(void);
// In that namespace: lets this task write to its launcher's folders.
void open_launcher_folders(void);
// In that namespace: an overlay for this folder alone.
void add_overlay(const char *path);
// `root` is "" for this process, or another's /proc/PID/root.
bool has_trial_mounts(const char *root);
