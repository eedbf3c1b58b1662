/* What `hpctune run` or `env` put in the environment. */
#pragma once
#include "policies/policy.h"

struct settings {
    const struct policy *policy; /* HPCTUNE_POLICY */
    const char *permissions;     /* HPCTUNE_RESIZE, or NULL if that is absent or damaged */
    const char *trace_folder;    /* HPCTUNE_TRACE, or NULL */
    const char *record_path;     /* HPCTUNE_RECORD, in a training trial */
    bool has_summary;            /* HPCTUNE_SUMMARY */
    bool is_instrumented;        /* by any of those three; then all features are sampled */
};

/* Read when the first region starts. */
const struct settings *settings(void);
extern struct models inherited_models; /* from HPCTUNE_EXPERTS, once the settings are read */
