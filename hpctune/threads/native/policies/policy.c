#include "policy.h"

#include <string.h>

#include "../system.h"

/* Reading the clock twice would show in so short a region, so one call stands for several. */
static const double FLEETING = 5e-6;
enum { UNTIMED_CALLS = 12 };

static const struct policy *const policies[] = {
    &policy_auto,           &policy_default,     &policy_static,    &policy_online,
    &policy_analytic,       &policy_loadbalance, &policy_check_one, &policy_check_fewer,
    &policy_check_changing, &policy_offline,     &policy_cdmapp,    &policy_mixture,
};

const struct policy *policy_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        if (!strcmp(policies[i]->name, name)) return policies[i];
    return NULL;
}

bool policy_is_served(const struct policy *policy, const struct models *models) {
    return policy->needs == NEEDS_NETWORK ? models->width : !policy->needs || models->expert_count;
}

/* The policy itself, or `auto` without experts where its models have nothing to go by. */
static const struct policy *able(const struct policy *policy, const struct process_memory *process,
                                 const struct region_memory *region) {
    if (!policy->needs) return policy;
    /* A network knows no more sizes than its node had. */
    int width = LESSER(process->environment.processors, region->request.ceiling);
    bool is_too_wide = policy == &policy_guided && width > 2 * process->models->width;
    return region->code.instructions && !is_too_wide ? policy : &policy_auto;
}

int policy_permitted(const struct request *request, int threads) {
    if (request->permission == RESIZE_NEVER) return request->ceiling;
    if (threads <= 1) return 1;
    return request->permission == RESIZE_FREELY ? LESSER(threads, request->ceiling)
                                                : request->ceiling;
}

struct decision policy_choose(const struct policy *policy, struct process_memory *process,
                              struct region_memory *region, const struct request *request) {
    if (request->permission == RESIZE_NEVER && !policy->times_every_region)
        return (struct decision){request->ceiling, false};
    region->request = *request;
    struct decision decision =
        able(policy, process, region)->choose(process, region, request->ceiling);
    decision.threads = policy_permitted(request, decision.threads);
    region->calls++;
    if (decision.is_timed && region->is_fleeting && region->untimed < UNTIMED_CALLS)
        decision.is_timed = false, region->untimed++;
    return decision;
}

void policy_observe(const struct policy *policy, struct process_memory *process,
                    struct region_memory *region, struct run run) {
    region->is_fleeting = run.seconds < FLEETING;
    run.calls = 1 + region->untimed;
    run.seconds *= run.calls;
    region->untimed = 0;
    policy = able(policy, process, region);
    if (policy->observe) policy->observe(process, region, &run);
}
