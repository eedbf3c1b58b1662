// A trial's folders on one node. Each of its wrappers holds a shared lock on them.
#pragma once

#define LOCAL_PARENT "/tmp"
#define LOCAL_PREFIX "hpctune-trial-"

void hold_local_folders(void);
// Removes those that nobody holds, of earlier trials too.
void release_local_folders(void);
// Follows no link.
void remove_tree(int parent, const char *name);
