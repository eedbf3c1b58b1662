/* How long a region takes on a simulated node. docs/experts.md gives the assumptions. */
#pragma once
#include "policies/environment.h"

/* Times are seconds. */
struct node {
    double cores;
    double barrier;    /* for two spinning threads to meet */
    double wake;       /* the same for two that sleep */
    double wake_delay; /* more, if one wakes on a CPU that is taken */
    double slice;      /* for which a thread that spins keeps another from its CPU */
    double lockout;    /* the share of runs whose threads never run at once, at two for each CPU */
    double unevenness; /* the share by which the worst-placed thread is slower than is fair */
    double saturation; /* the share of the cores whose pure memory traffic takes all bandwidth */
    double thread_start;
    double noise; /* relative */
};

struct simulated_region {
    double work;      /* seconds with one thread on an idle node */
    double memory;    /* the share of that which waits for memory */
    double imbalance; /* how far the slowest thread's work lies above the mean, in a wide team */
    double phases;    /* each ends at a barrier */
    double calls;     /* in each round of its program */
    struct code_features code;
    /* Measured with 1, 2, ... threads on an idle node, in place of memory and imbalance; or NULL. */
    const double *speed_ups;
};

/* What the other programs do, on average. */
struct company {
    double processors;
    double runnable; /* threads */
    double traffic;  /* in threads of pure memory traffic */
};

struct call {
    double seconds;
    double runnable, traffic; /* its own, on average */
    double delay;             /* the share of the time that its worst thread waits for a CPU */
};

struct call node_call(const struct node *node, const struct simulated_region *region, int threads,
                      bool spins, const struct company *company);
