/* A policy chooses the size of each team. It reads no clock or file, and keeps all that it knows
 * in the two memories, so a test or a simulator can drive it as a real process does. */
#pragma once
#include "../permissions.h"
#include "situation.h"
#include "trial.h"

enum { LEVELS = 3, PROBES = 3, LOADS = 4 };

struct request {
    int ceiling;
    enum permission permission;
};

struct plan {
    int size;
    bool keeps_together; /* else a region that is faster alone runs so */
    bool overfills; /* a full team then takes the ceiling, though that is above the processors */
};

/* Each starts as zeros, but for the models and the code features. */
struct process_memory {
    struct environment environment;
    const struct models *models;
    /* Outside the union, since it also serves the regions that a trained policy cannot. */
    struct auto_process {
        int level, rival; /* from 0: as many threads as fit, to LEVELS - 1: all */
        bool is_trying, tries_more;
        int losses; /* trials in a row that changed nothing */
        unsigned trials;
        double clock, next_trial; /* seconds in timed regions */
        struct trial trial;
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
            unsigned reading;
            double features[FEATURES]; /* at that reading */
            float learned[MOST_EXPERTS][FEATURES + 1];
        } mixture;
        struct guided_process {
            struct situation situation, first; /* as it is, and as it began */
            double began;
            int teams[SIZES];
            struct guided_region *latest; /* to have started */
            unsigned latest_tick;
            unsigned situations, plans, tries; /* so far */
            struct plan plan, rival;
            bool is_trying, has_loners;
            int losses;
            double clock, next_trial, longest_call;
            double credit; /* seconds that trials may yet lose */
            struct trial trial;
            double votes[SIZES];        /* the predicted seconds of the recent calls */
            float doubts[LOADS][SIZES]; /* by how much trials found those too low */
        } guided;
    };
};

struct region_memory {
    uint64_t seed, calls;
    struct code_features code;
    struct request request; /* the latest */
    int untimed;            /* calls since the last timed one */
    bool is_fleeting;
    struct auto_region {
        int level, brevity;
        unsigned trials;
        struct usual usual; /* at that level */
    } automatic;
    union {
        struct online_region {
            int ceiling, threads, step, previous_threads, calls, rest, patience;
            double seconds, previous_mean;
        } online;
        struct analytic_region {
            int ceiling, threads, probe, calls;
            double seconds, cost, mean[PROBES], next_fit;
        } analytic;
        struct trained_region {
            unsigned reading;
            int ceiling, threads, expert; /* as predicted for that reading */
        } trained;
        struct guided_region {
            unsigned situations, plans;
            bool can_be_long;
            int threads;   /* outside trials */
            double latest; /* seconds for a call with them */
            struct usual usual;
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
bool policy_is_served(const struct policy *policy, const struct models *models);

/* The policy's choice, held to what is permitted. */
struct decision policy_choose(const struct policy *policy, struct process_memory *process,
                              struct region_memory *region, const struct request *request);
/* For a timed decision, with the seconds of that one call. */
void policy_observe(const struct policy *policy, struct process_memory *process,
                    struct region_memory *region, struct run run);
int policy_permitted(const struct request *request, int threads);

/* Divides CPUs so that nobody gets more than they want, or less than another while wanting more. */
int fair_share(int cpus, const int *demands, int count, int own);
