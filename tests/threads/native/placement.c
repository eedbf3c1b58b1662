/* Keeping threads apart, on a made-up node of eight CPUs. The threads take turns. */
#include "runtime/placement.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "check.h"

enum { TEAM = 4, ALL = 0xff };

static struct member {
    int cpu;
    unsigned affinity;
    unsigned set_meanwhile; /* by somebody else, while the thread moves */
    bool has_ended, is_refused;
} team[TEAM];
static _Thread_local struct member *own;
static pthread_barrier_t turn;

/* No seccomp filter, even if the tests run under one. */
int prctl(int option, ...) { return 0; }

int sched_getcpu(void) { return own->cpu; }

int sched_getaffinity(pid_t id, size_t size, cpu_set_t *cpus) {
    CPU_ZERO(cpus);
    for (int cpu = 0; cpu < 8; cpu++)
        if (own->affinity >> cpu & 1) CPU_SET(cpu, cpus);
    return 0;
}

int sched_setaffinity(pid_t id, size_t size, const cpu_set_t *cpus) {
    if (own->is_refused) return errno = EPERM, -1;
    own->affinity = own->set_meanwhile;
    for (int cpu = 0; cpu < 8 && !own->set_meanwhile; cpu++)
        own->affinity |= (unsigned)CPU_ISSET(cpu, cpus) << cpu;
    own->set_meanwhile = 0;
    if (!(own->affinity >> own->cpu & 1)) own->cpu = __builtin_ctz(own->affinity);
    return 0;
}

static void take_turns(void) {
    for (int member = 0; member < TEAM; member++) {
        pthread_barrier_wait(&turn);
        errno = 0;
        if (own == &team[member] && !own->has_ended) placement_at_barrier(member == 0);
        CHECK(errno == 0);
    }
    pthread_barrier_wait(&turn);
}

static void *work(void *member) {
    for (own = member;;) take_turns();
    return NULL;
}

static void pass_rounds(enum placement placement, int rounds) {
    while (rounds--) placement_set(placement), take_turns();
}

static void begin_on(int first, int second, int third, int fourth) {
    const int cpus[] = {first, second, third, fourth};
    for (int i = 0; i < TEAM; i++) team[i] = (struct member){cpus[i], ALL};
    pass_rounds(PLACEMENT_WATCHED, 4);
}

static bool are_on(int first, int second, int third, int fourth) {
    return team[0].cpu == first && team[1].cpu == second && team[2].cpu == third &&
           team[3].cpu == fourth;
}

static void threads_part_at_one_barrier_and_keep_their_affinity(void) {
    begin_on(1, 1, 1, 2);
    CHECK(are_on(1, 1, 1, 2) && !placement_moves());
    pass_rounds(PLACEMENT_APART, 1);
    CHECK(are_on(1, 0, 3, 2));
    pass_rounds(PLACEMENT_APART, 10);
    CHECK(placement_moves() == 2);
    for (int i = 0; i < TEAM; i++) CHECK(team[i].affinity == ALL);
}

static void the_primary_thread_stays(void) {
    begin_on(0, 1, 2, 3);
    team[0].cpu = 2;
    pass_rounds(PLACEMENT_APART, 1);
    CHECK(are_on(2, 1, 0, 3));
}

static void an_affinity_is_never_left(void) {
    begin_on(4, 4, 4, 4);
    team[1].affinity = 0x10, team[2].affinity = team[3].affinity = 0x30;
    pass_rounds(PLACEMENT_APART, 5);
    CHECK(are_on(4, 4, 5, 4) && team[2].affinity == 0x30);
}

static void an_affinity_that_is_set_during_a_move_stands(void) {
    begin_on(0, 0, 2, 3);
    team[1].set_meanwhile = 0x40;
    pass_rounds(PLACEMENT_APART, 1);
    CHECK(team[1].affinity == 0x40);
}

static void a_refused_move_changes_nothing(void) {
    begin_on(0, 0, 2, 3);
    unsigned moves = placement_moves();
    team[1].is_refused = true;
    pass_rounds(PLACEMENT_APART, 2);
    CHECK(are_on(0, 0, 2, 3) && placement_moves() == moves);
}

static void the_cpu_of_a_thread_that_has_ended_becomes_free(void) {
    begin_on(0, 0, 1, 2);
    team[1].affinity = 0x3, team[2].has_ended = true;
    pass_rounds(PLACEMENT_APART, 4);
    CHECK(team[1].cpu == 1);
}

static void a_thread_moves_once_for_each_sample(void) {
    begin_on(0, 0, 2, 3);
    pass_rounds(PLACEMENT_APART, 1);
    team[1].cpu = 0;
    take_turns();
    CHECK(team[1].cpu == 0);
    pass_rounds(PLACEMENT_APART, 1);
    CHECK(team[1].cpu == 1);
}

static void a_move_is_taken_back_but_not_for_ever(void) {
    begin_on(0, 1, 2, 0);
    pass_rounds(PLACEMENT_APART, 1);
    CHECK(are_on(0, 1, 2, 3));
    team[0].cpu = 5;
    pass_rounds(PLACEMENT_BACK, 1);
    CHECK(team[3].cpu == 5 && team[3].affinity == ALL);
    for (int round = 0; round < 10; round++) team[3].cpu = 6, pass_rounds(PLACEMENT_BACK, 1);
    CHECK(team[3].cpu == 6);
}

int main(void) {
    pthread_barrier_init(&turn, NULL, TEAM);
    own = team;
    for (int i = 1; i < TEAM; i++) pthread_create(&(pthread_t){0}, NULL, work, &team[i]);
    threads_part_at_one_barrier_and_keep_their_affinity();
    a_move_is_taken_back_but_not_for_ever();
    the_primary_thread_stays();
    an_affinity_is_never_left();
    an_affinity_that_is_set_during_a_move_stands();
    a_refused_move_changes_nothing();
    the_cpu_of_a_thread_that_has_ended_becomes_free();
    a_thread_moves_once_for_each_sample();
}
