#include "job.h"

#include <stdlib.h>

struct job *job_start(const char *policy, const char *experts, int regions) {
    struct job *job = calloc(1, sizeof *job + (size_t)regions * sizeof *job->regions);
    if (!job) return NULL;
    job->policy = policy_named(policy);
    if (job->policy == &policy_auto && *experts) job->policy = &policy_guided;
    job->process.models = &job->models;
    if (job->policy && models_read(experts, &job->models) &&
        policy_is_served(job->policy, &job->models))
        return job;
    free(job);
    return NULL;
}
