#include "settings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checksum.h"
#include "system/libc.h"

static struct settings current;
struct models inherited_models;

static char *copy_of(const char *text) { return text && *text ? strdup(text) : NULL; }

static const struct policy *with_experts(const struct policy *policy, const char *experts) {
    static const char warning[] =
        "hpctune: warning: HPCTUNE_EXPERTS is missing or damaged; using auto without experts\n";
    bool has_experts = experts && *experts;
    if (policy == &policy_auto && has_experts) policy = &policy_guided;
    if (!policy->needs) return policy;
    const char *words = checksum_verified(experts);
    if (words && models_read(words, &inherited_models) &&
        policy_has_models(policy, &inherited_models))
        return policy;
    __attribute__((unused)) long written = write(STDERR_FILENO, warning, sizeof warning - 1);
    return &policy_auto;
}

static void read_settings(void) {
    const char *name = getenv("HPCTUNE_POLICY"), *folder = getenv("HPCTUNE_TRACE");
    const struct policy *policy = policy_named(name && *name ? name : "auto");
    current.policy = with_experts(policy ? policy : &policy_default, getenv("HPCTUNE_EXPERTS"));
    current.permissions = copy_of(checksum_verified(getenv("HPCTUNE_RESIZE")));
    current.record_path = copy_of(getenv("HPCTUNE_RECORD"));
    if (folder && *folder) {
        mkdir(folder, 0777);
        current.trace_folder = realpath(folder, NULL);
    }
    const char *summary = getenv("HPCTUNE_SUMMARY");
    current.has_summary = summary && *summary && strcmp(summary, "0");
    current.is_instrumented = current.trace_folder || current.record_path || current.has_summary;
}

const struct settings *settings(void) {
    static struct once once;
    run_once(&once, read_settings);
    return &current;
}
