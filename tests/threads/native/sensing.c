/* Contention, quotas, load and the board of peers, from files made up in the current folder. */
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"
#include "sensing/contention.h"
#include "sensing/estimator.h"
#include "sensing/load.h"
#include "sensing/peers.h"
#include "sensing/quota.h"
#include "sensing/tasks.h"

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

static void contention_needs_more_than_a_blip(void) {
    struct contention contention = {0};
    double now = 10;
    for (int sample = 0; sample < 1000; sample++) {
        contention_note_delay(&contention, now += 0.02, 0.02, sample % 10 ? 0.03 : 0.2);
        CHECK(!contention.is_contended);
    }
    for (int sample = 0; sample < 4; sample++)
        contention_note_delay(&contention, now += 0.02, 0.02, 0.5);
    CHECK(contention.is_contended);
    contention_note_free_cpus(&contention, now += 60, 7, 8);
    CHECK(contention.is_contended);
    contention_note_free_cpus(&contention, now += 0.1, 7.9, 8);
    CHECK(!contention.is_contended);
}

static double clock_now;

/* Samples of 20 ms, with or without a neighbour. Returns how many ended in contention. */
static int contended_samples(struct contention *contention, int samples, bool is_loaded) {
    int contended = 0;
    while (samples--) {
        contention_note_delay(contention, clock_now += 0.02, 0.02, is_loaded ? 0.5 : 0);
        contention_note_free_cpus(contention, clock_now, is_loaded ? 7 : 8, 8);
        contended += contention->is_contended;
    }
    return contended;
}

static int alarms_in_20_bursts(int samples) {
    struct contention contention = {0};
    int alarms = 0;
    for (int burst = 0; burst < 20; burst++) {
        contended_samples(&contention, 3 * samples, false);
        alarms += contended_samples(&contention, samples, true) > 0;
    }
    return alarms;
}

static void bursts_that_end_soon_are_ignored(void) {
    CHECK(!alarms_in_20_bursts(1) && !alarms_in_20_bursts(3));
    CHECK(alarms_in_20_bursts(5) == 1 && alarms_in_20_bursts(10) == 2);
    CHECK(alarms_in_20_bursts(50) == 20);
}

static void a_load_that_is_likely_to_last_counts_at_once(void) {
    struct contention from_start = {0}, later = {0};
    CHECK(contended_samples(&from_start, 1, true));
    contended_samples(&later, 50, false);
    CHECK(contended_samples(&later, 50, true) == 47);
    contended_samples(&later, 50, false);
    CHECK(contended_samples(&later, 50, true) == 50);
}

static void a_load_that_was_not_seen_to_end_is_no_burst(void) {
    struct contention contention = {0};
    contended_samples(&contention, 1, true);
    contention_note_free_cpus(&contention, clock_now += 0.1, -1, 8);
    CHECK(!contended_samples(&contention, 10, false) && contended_samples(&contention, 1, true));
}

static void no_bursts_hide_a_lasting_load(void) {
    struct contention contention = {0};
    for (int samples = 1; samples < 40; samples++) {
        contended_samples(&contention, 100, false);
        contended_samples(&contention, samples, true);
    }
    contended_samples(&contention, 100, false);
    CHECK(contended_samples(&contention, 30, true));
}

static void false_room_is_believed_ever_less(void) {
    struct contention contention = {0};
    int spinning = 0, ticks = 3000;
    for (int sample = 0; sample < ticks; sample++) {
        contention_note_delay(&contention, 0.02 * sample, 0.02, 0.5);
        contention_note_free_cpus(&contention, 0.02 * sample, -1, 8);
        spinning += !contention.is_contended;
    }
    CHECK(spinning > 10 && spinning < ticks / 50);
}

static void the_tightest_quota_counts(void) {
    const char *folders[] = {"fs", "fs/job", "fs/job/step", "fs/cpu", "fs/cpu/old"};
    for (int i = 0; i < 5; i++) CHECK(!mkdir(folders[i], 0700));
    write_file("unified", "0::/job/step\n");
    write_file("fs/job/step/cpu.max", "max 100000\n");
    CHECK(cgroup_quota("unified", "fs") == 0);
    write_file("fs/job/cpu.max", "250000 100000\n");
    write_file("fs/cpu.max", "800000 100000\n");
    CHECK(cgroup_quota("unified", "fs") == 2.5);
    write_file("container", "0::/not/seen/here\n");
    CHECK(cgroup_quota("container", "fs") == 8);

    write_file("split", "5:cpuset:/other\n4:cpu,cpuacct:/old\nnonsense\n");
    write_file("fs/cpu/cpu.cfs_quota_us", "-1\n");
    write_file("fs/cpu/old/cpu.cfs_quota_us", "75000\n");
    write_file("fs/cpu/old/cpu.cfs_period_us", "50000\n");
    CHECK(cgroup_quota("split", "fs") == 1.5);
    CHECK(cgroup_quota("missing", "fs") == 0);
}

static void a_quota_only_takes_processors_away(void) {
    const double quotas[] = {0, 0.2, 2.5, 1.7e10}, processors[] = {4, 1, 3, 4};
    for (int i = 0; i < 4; i++) {
        struct estimator estimator = {0};
        estimator_note_limits(&estimator, 4, quotas[i]);
        CHECK(estimator.environment.processors == processors[i]);
    }
}

static cpu_set_t cpus_from(int first, int count) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int i = 0; i < count; i++) CPU_SET(first + i, &cpus);
    return cpus;
}

/* One second on four CPUs: 0 and 1 are busy, and 2 and 3 idle. */
static struct environment second_on(cpu_set_t cpus, double running, double waiting) {
    write_file("stat",
               "cpu  0 0 0 0\ncpu0 0 0 0 0 0 0 0 0\ncpu1 0 0 0 0 0 0 0 0\n"
               "cpu2 0 0 0 0 0 0 0 0\ncpu3 0 0 0 0 0 0 0 0\ncpu99999 1\n");
    struct load_reading before = load_read("stat", &cpus);
    write_file("stat",
               "cpu  200 0 0 200\ncpu0 100 0 0 0 0 0 0 0\ncpu1 60 0 40 0 0 0 0 0\n"
               "cpu2 0 0 0 100 0 0 0 0\ncpu3 0 0 0 70 30 0 0 0\nprocs_running 9\n");
    struct load_reading now = load_read("stat", &cpus);
    now.time = before.time + 1, now.cpu_seconds = before.cpu_seconds + running;
    struct environment environment = {0};
    load_estimate(&environment, &before, &now, waiting);
    return environment;
}

static void load_is_that_of_the_own_cpus(void) {
    struct environment apart = second_on(cpus_from(2, 2), 0, 0);
    CHECK(fabs(apart.workload_threads) < 1e-6 && fabs(apart.free_cpus - 2) < 1e-6);
    /* Two threads of ours got a quarter of two CPUs, so there are six others. */
    struct environment crowded = second_on(cpus_from(0, 2), 0.5, 1.5);
    CHECK(fabs(crowded.workload_threads - 6) < 1e-6 && fabs(crowded.run_queue - 8) < 1e-6);
    CHECK(fabs(crowded.free_cpus - 0.5) < 1e-6 && crowded.load_5 == crowded.run_queue);
}

static bool is_light(int normal_ticks, int nice_ticks, int own_ticks) {
    cpu_set_t cpus = cpus_from(0, 1);
    char line[64];
    snprintf(line, sizeof line, "cpu0 %d %d 0 %d 0 0 0 0\n", normal_ticks, nice_ticks,
             100 - normal_ticks - nice_ticks);
    write_file("stat", line);
    struct load_reading now = load_read("stat", &cpus);
    now.time = 1, now.cpu_seconds = own_ticks / 100.0;
    struct environment environment = {0};
    load_estimate(&environment, &(struct load_reading){0}, &now, 0);
    return environment.is_load_light;
}

static void a_load_is_light_if_it_is_small_or_of_low_priority(void) {
    CHECK(is_light(30, 0, 0) && is_light(10, 90, 0));
    CHECK(!is_light(70, 0, 0) && !is_light(80, 20, 0));
}

static void a_niced_job_is_not_its_own_neighbour(void) {
    CHECK(nice(39) > 0);
    CHECK(!is_light(60, 40, 40) && is_light(0, 100, 40));
}

static void one_delayed_thread_of_many_shows_in_each_sample(void) {
    static struct tasks tasks = {.count = 128};
    tasks.list[127].rate = 0.5;
    while (tasks.next < 120) CHECK(tasks_sample(&tasks, 0, 1) == 0.5);
    CHECK(tasks_sample(&tasks, 0, 1) == 0);
}

static void peers_share_and_may_vanish(void) {
    cpu_set_t left = cpus_from(0, 8), right = cpus_from(8, 8);
    /* All three begin at one slot, as after a race. */
    struct membership first = {1, 7}, second = {2, 7}, elsewhere = {3, 7};
    write_file("board", "what an earlier crash left behind");
    CHECK(!chmod("board", 0600));
    CHECK(peers_share(&first, "board", &left, 8, 8, 100) == 8);
    CHECK(peers_share(&elsewhere, "board", &right, 8, 8, 100) == 8);
    CHECK(peers_share(&second, "board", &left, 8, 8, 100) == 4);
    CHECK(peers_share(&first, "board", &left, 8, 1, 100.1) == 1);
    CHECK(peers_share(&second, "board", &left, 8, 8, 100.2) == 7);
    CHECK(peers_share(&second, "board", &left, 8, 8, 101) == 8);

    CHECK(!symlink("board", "link") && peers_share(&first, "link", &left, 8, 8, 101) == 0);
    CHECK(!chmod("board", 0666) && peers_share(&first, "board", &left, 8, 8, 101) == 0);
}

/* One tick beside `others` busy threads on 16 CPUs, with a reading. */
static void pass_tick(struct estimator *estimator, int threads, int others, double delay) {
    double now = estimator->load.time ? estimator->load.time + LOAD_PERIOD : 100;
    double running = threads + others > 16 ? 16.0 * threads / (threads + others) : threads;
    struct sample sample = {now, LOAD_PERIOD, delay, running, 16, threads};
    struct load_reading reading = {
        now, estimator->load.cpu_seconds + running * LOAD_PERIOD,
        estimator->load.idle_seconds + fmax(0, 16 - threads - others) * LOAD_PERIOD, 16, 100};
    estimator_note_sample(estimator, &sample);
    estimator_note_load(estimator, &sample, reading, threads - running, 16);
    estimator_update(estimator, &sample);
}

static void a_shrunken_team_spins_while_it_has_room(void) {
    struct estimator estimator = {.environment.processors = 16};
    pass_tick(&estimator, 16, 0, 0);
    CHECK(estimator.spin_capacity >= 16);
    for (int i = 0; i < 2; i++) pass_tick(&estimator, 16, 6, 0.5);
    CHECK(estimator.environment.is_contended && estimator.spin_capacity == 0);
    for (int i = 0; i < 3; i++) pass_tick(&estimator, 16, 6, 0.5);
    CHECK(estimator.spin_capacity == 10);
    for (int i = 0; i < 3; i++) pass_tick(&estimator, 10, 6, 0);
    CHECK(estimator.environment.is_contended && estimator.spin_capacity == 10);
    /* The room was only there on average. */
    for (int i = 0; i < 2; i++) pass_tick(&estimator, 10, 6, 0.5);
    CHECK(estimator.spin_capacity == 0);
    for (int i = 0; i < 3; i++) pass_tick(&estimator, 10, 0, 0);
    CHECK(!estimator.environment.is_contended && estimator.spin_capacity >= 16);
}

int main(void) {
    a_shrunken_team_spins_while_it_has_room();
    contention_needs_more_than_a_blip();
    bursts_that_end_soon_are_ignored();
    a_load_that_is_likely_to_last_counts_at_once();
    a_load_that_was_not_seen_to_end_is_no_burst();
    no_bursts_hide_a_lasting_load();
    false_room_is_believed_ever_less();
    the_tightest_quota_counts();
    a_quota_only_takes_processors_away();
    load_is_that_of_the_own_cpus();
    a_load_is_light_if_it_is_small_or_of_low_priority();
    a_niced_job_is_not_its_own_neighbour();
    one_delayed_thread_of_many_shows_in_each_sample();
    peers_share_and_may_vanish();
}
