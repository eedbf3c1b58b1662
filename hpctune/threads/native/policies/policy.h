/* A policy chooses the size of each team. It reads no clock or file, and keeps its state in a
 * process_memory and one region_memory for each region. So it can be run without threads. */
#pragma once
#include "features.h"
#include "probe.h"
#include "settings/permissions.h"
#include "util.h"

enum { PROBES = 3, MAX_SHORTNESS = 8 };

struct request {
    int ceiling;
    enum permission permission;
};

struct plan {
    int size;
    bool is_uniform;     /* otherwise a region that is faster with one thread gets one */
    bool oversubscribes; /* a full team takes the ceiling, even above the processors */
};

/* Both memories start as zeros, except for the models and the code features. */
struct process_memory {
    struct environment environment;
    const struct models *models;
    /* Outside the union, since it also serves the regions that a trained policy cannot. */
    struct auto_process {
        struct climb {
            int level;
            int losses; /* probes in a row that changed nothing */
            bool is_downward;
            double pause; /* until the next probe */
        } climbs[LOADS];
        struct cpu_load load; /* at its last large change */
        int load_class;
        unsigned reading;
        unsigned baselines; /* so far: one begins after each probe or change of the load */
        int candidate;
        bool is_probing;
        double seconds; /* of this baseline */
        double pause;   /* until the next probe, whatever the load */
        struct probe probe;
    } automatic;
    union {
        int static_threads;
        double analytic_clock;
        struct cdmapp_process {
            unsigned reading;
            double norm; /* as predicted for the next reading */
            double spare, correction;
        } cdmapp;
        struct mixture_process {
            struct selector {
                unsigned reading;
                double features[FEATURES]; /* at that reading */
                float learned[MOST_EXPERTS][FEATURES + 1];
            } selector;
            struct cpu_load load; /* at its last large change */
            int winners[LOADS];   /* an expert + 1, or 0 before the first probe */
            int candidate;
            bool is_probing;
            unsigned baselines; /* so far: one begins after each probe or change of the load */
            unsigned tried;     /* a bit for each size, in this round of probes */
            double lost;        /* seconds, in that round */
            double clock, next_probe;
            struct probe probe;
        } mixture;
        struct guided_process {
            struct cpu_load load, first; /* now, and at its last large change */
            double began;
            int teams[SIZES];
            struct guided_region *latest; /* the region that started last */
            unsigned latest_sample;
            unsigned load_changes, plans, tries; /* so far */
            struct plan plan, candidate;
            bool is_probing, has_serial_regions;
            int losses;
            double clock, next_probe, longest_call;
            double budget; /* seconds that probes may still lose */
            struct probe probe;
            double votes[SIZES];             /* the predicted seconds of the recent calls */
            float corrections[LOADS][SIZES]; /* their relative error, as probes found it */
        } guided;
    };
};

struct region_memory {
    uint64_t seed, calls;
    struct code_features code;
    struct request request; /* the latest */
    int untimed;            /* calls since the last timed one */
    int shortness;          /* rises with each call under SHORT_REGION, and falls with others */
    bool is_tiny;
    unsigned long_calls; /* in a row, from the first */
    struct baseline auto_baseline;
    union {
        struct online_region {
            int ceiling, threads, step, previous_threads, calls, pause, backoff;
            double seconds, previous_mean;
        } online;
        struct analytic_region {
            int ceiling, threads, probe, calls;
            double seconds, cost, mean[PROBES], next_fit;
        } analytic;
        struct trained_region {
            unsigned reading;
            int ceiling, threads, expert; /* as predicted for that reading */
            unsigned phase;               /* the mixture's, at that prediction */
            struct baseline baseline;
        } trained;
        struct guided_region {
            unsigned load_changes;
            bool can_be_long;
            int threads;   /* outside probes */
            double latest; /* seconds for a call with them */
            struct baseline baseline;
            double predicted_at, least_work;
            float seconds[SIZES]; /* predicted for a call */
        } guided;
    };
};

struct decision {
    int threads;
    bool is_timed; /* then `observe` gets the run */
};

struct policy {
    const char *name;
    bool adapts_waiting, follows_load, shares_node;
    /* It must not be slower than the OpenMP default. So it is tried against full teams that spin,
     * and a region whose calls are long keeps its full team for the first few. */
    bool is_cautious;
    bool times_every_region; /* also those that it may not resize */
    enum { NEEDS_NOTHING, NEEDS_NETWORK, NEEDS_EXPERTS } needs;
    struct decision (*choose)(struct process_memory *, struct region_memory *, int ceiling);
    void (*observe)(struct process_memory *, struct region_memory *, const struct run *);
};

extern const struct policy policy_auto, policy_default, policy_static, policy_online,
    policy_analytic, policy_loadbalance, policy_check_one, policy_check_fewer,
    policy_check_changing, policy_offline, policy_cdmapp, policy_mixture, policy_guided;

/* `auto` is the one without experts. */
const struct policy *policy_named(const char *name);
bool policy_has_models(const struct policy *policy, const struct models *models);

/* The policy's choice, limited to what is permitted. */
struct decision policy_choose(const struct policy *policy, struct process_memory *process,
                              struct region_memory *region, const struct request *request);
/* For a timed decision, with the seconds of that one call. */
void policy_observe(const struct policy *policy, struct process_memory *process,
                    struct region_memory *region, struct run run);

static inline bool region_is_short(const struct region_memory *region) {
    return region->shortness > MAX_SHORTNESS / 2;
}

static inline int policy_permitted(const struct request *request, int threads) {
    if (request->permission == RESIZE_NEVER) return request->ceiling;
    if (threads <= 1) return 1;
    return request->permission == RESIZE_FREELY ? LESSER(threads, request->ceiling)
                                                : request->ceiling;
}

/* A max-min fair division of CPUs. Returns the share of process `own`. */
int fair_share(int cpus, const int *demands, int count, int own);
