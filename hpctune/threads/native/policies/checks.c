/* The teams that `hpctune threads check` tries. They are the same in every run. */
#include "policy.h"

static struct decision one(struct process_memory *process, struct region_memory *region,
                           int ceiling) {
    return (struct decision){1, false};
}

static struct decision fewer(struct process_memory *process, struct region_memory *region,
                             int ceiling) {
    return (struct decision){ceiling - 1, false};
}

/* Full and smaller teams alternate: at first with every call, later in ever longer stretches, since
 * libgomp ends and starts threads at each change. */
static struct decision changing(struct process_memory *process, struct region_memory *region,
                                int ceiling) {
    int doublings = region->calls < 64 ? 0 : 58 - __builtin_clzll(region->calls);
    uint64_t stretch = region->calls >> doublings;
    uint64_t phase = region->seed * 0x9e3779b97f4a7c15u >> 40;
    uint64_t draw = (phase + stretch + (uint64_t)doublings) * 0x9e3779b97f4a7c15u >> 40;
    bool is_full = (phase + stretch) % 2 || ceiling < 2;
    return (struct decision){is_full ? ceiling : 1 + (int)(draw % (uint64_t)(ceiling - 1)), false};
}

const struct policy policy_check_one = {"check-one", .adapts_waiting = true, .choose = one};
const struct policy policy_check_fewer = {"check-fewer", .adapts_waiting = true, .choose = fewer};
const struct policy policy_check_changing = {"check-changing", .adapts_waiting = true,
                                             .choose = changing};
