#include "policy.h"

#include <string.h>

#include "../system.h"

/* Reading the clock twice would show in so short a region, so one call stands for several. */
static const double FLEETING = 5e-6;
enum { UNTIMED_CALLS = 6 };

static const struct policy *const policies[] = {
    &policy_auto,      &policy_default,     &policy_static,
    &policy_online,    &policy_analytic,    &policy_loadbalance,
    &policy_check_one, &policy_check_fewer, &policy_check_changing,
};

const struct policy *policy_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        if (!strcmp(policies[i]->name, name)) return policies[i];
    return NULL;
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
    struct decision decision = policy->choose(process, region, request->ceiling);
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
    policy->observe(process, region, &run);
}
