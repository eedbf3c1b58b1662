/* A policy chooses the size of each team. It reads no clock or file, and keeps all that it knows
 * in the two memories, so a test or a simulator can drive it as a real process does. */
#pragma once
#include "../permissions.h"
#include "environment.h"

enum { LEVELS = 3, PROBES = 3 };

/* Each starts as zeros. */
struct process_memory {
    struct environment environment;
    union {
        int static_threads;
        double analytic_clock;
        struct auto_process {
            int level, rival; /* from 0: as many threads as fit, to LEVELS - 1: all */
            bool is_trying, tries_more;
            int losses; /* trials in a row that changed nothing */
            unsigned trials;
            double clock, next_trial; /* seconds in timed regions */
            double expected, actual;  /* of the trial so far */
        } automatic;
    };
};

struct region_memory {
    uint64_t seed, calls;
    int untimed; /* calls since the last timed one */
    bool is_fleeting;
    union {
        struct online_region {
            int ceiling, threads, step, previous_threads, calls, rest, patience;
            double seconds, previous_mean;
        } online;
        struct analytic_region {
            int ceiling, threads, probe, calls;
            double seconds, cost, mean[PROBES], next_fit;
        } analytic;
        struct auto_region {
            int level, brevity;
            unsigned trials;
            double seconds, calls; /* recent ones, at that level */
        } automatic;
    };
};

struct request {
    int ceiling;
    enum permission permission;
};

struct decision {
    int threads;
    bool is_timed; /* then `observe` gets the run */
};

struct run {
    int ceiling, threads;
    double seconds; /* of all the calls that this one stands for */
    int calls;
};

struct policy {
    const char *name;
    bool adapts_waiting, follows_load, shares_node;
    bool times_every_region; /* also those that it may not resize */
    struct decision (*choose)(struct process_memory *, struct region_memory *, int ceiling);
    void (*observe)(struct process_memory *, struct region_memory *, const struct run *);
};

extern const struct policy policy_auto, policy_default, policy_static, policy_online,
    policy_analytic, policy_loadbalance, policy_check_one, policy_check_fewer,
    policy_check_changing;

const struct policy *policy_named(const char *name);

/* The policy's choice, held to what is permitted. */
struct decision policy_choose(const struct policy *policy, struct process_memory *process,
                              struct region_memory *region, const struct request *request);
/* For a timed decision, with the seconds of that one call. */
void policy_observe(const struct policy *policy, struct process_memory *process,
                    struct region_memory *region, struct run run);
int policy_permitted(const struct request *request, int threads);

/* Divides CPUs so that nobody gets more than they want, or less than another while wanting more. */
int fair_share(int cpus, const int *demands, int count, int own);
