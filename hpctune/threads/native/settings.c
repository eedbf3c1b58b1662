#include "settings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "permissions.h"

static struct settings current;

static void read_settings(void) {
    const char *policy = getenv("HPCTUNE_POLICY"), *folder = getenv("HPCTUNE_TRACE");
    const char *permissions = permissions_verified(getenv("HPCTUNE_RESIZE"));
    current.policy = policy_named(policy && *policy ? policy : "auto");
    if (!current.policy) current.policy = &policy_default;
    current.permissions = permissions ? strdup(permissions) : NULL;
    if (folder && *folder) {
        mkdir(folder, 0777);
        current.trace_folder = realpath(folder, NULL);
    }
}

const struct settings *settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &current;
}
