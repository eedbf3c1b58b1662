#include "policy.h"

#include <string.h>

/* Reading the clock twice would show in so short a region, so one call stands for several. */
static const double TINY_REGION = 5e-6;
enum { UNTIMED_CALLS = 12 };
/* No call can be taken back, so long ones shrink only once each is a small part of the run. */
static const double LONG_CALL = 0.5;
enum { FULL_LONG_CALLS = 16 };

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

bool policy_has_models(const struct policy *policy, const struct models *models) {
    return policy->needs == NEEDS_NETWORK ? models->width : !policy->needs || models->expert_count;
}

/* The policy itself, or `auto` without experts for a region that its models cannot predict. */
static const struct policy *effective_policy(const struct policy *policy,
                                             const struct process_memory *process,
                                             const struct region_memory *region) {
    if (!policy->needs) return policy;
    /* A network knows no more sizes than its node had. */
    int width = LESSER(process->environment.processors, region->request.ceiling);
    bool is_too_wide = policy == &policy_guided && width > 2 * process->models->width;
    return region->code.instructions && !is_too_wide ? policy : &policy_auto;
}

static bool has_only_few_long_calls(const struct region_memory *region, uint64_t calls) {
    return calls && calls == region->long_calls && calls < FULL_LONG_CALLS;
}

struct decision policy_choose(const struct policy *policy, struct process_memory *process,
                              struct region_memory *region, const struct request *request) {
    if (request->permission == RESIZE_NEVER && !policy->times_every_region)
        return (struct decision){request->ceiling, false};
    region->request = *request;
    struct decision decision = {request->ceiling, true};
    if (!has_only_few_long_calls(region, region->calls))
        decision =
            effective_policy(policy, process, region)->choose(process, region, request->ceiling);
    decision.threads = policy_permitted(request, decision.threads);
    region->calls++;
    if (decision.is_timed && region->is_tiny && region->untimed < UNTIMED_CALLS)
        decision.is_timed = false, region->untimed++;
    return decision;
}

void policy_observe(const struct policy *policy, struct process_memory *process,
                    struct region_memory *region, struct run run) {
    region->is_tiny = run.seconds < TINY_REGION;
    int shortness = region->shortness + (run.seconds < SHORT_REGION ? 1 : -2);
    region->shortness = GREATER(0, LESSER(shortness, MAX_SHORTNESS));
    run.calls = 1 + region->untimed;
    run.seconds *= run.calls;
    region->untimed = 0;
    policy = effective_policy(policy, process, region);
    bool was_deferred = has_only_few_long_calls(region, region->calls - 1);
    /* A team that is wider than its quota or its CPUs loses nothing by shrinking. */
    bool defers_next = policy->is_cautious && (was_deferred || region->calls == 1) &&
                       run.seconds > LONG_CALL && run.ceiling <= process->environment.processors;
    region->long_calls += defers_next;
    if (policy->observe && !was_deferred && !defers_next) policy->observe(process, region, &run);
}
