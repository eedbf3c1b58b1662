/* usage: corners NAME
 *
 * Places where a first region may start, and state that it must not disturb. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void *print_team(void *unused) {
    int size = 0;
#pragma omp parallel reduction(+ : size)
    size++;
    char text[] = {'0' + size, '\n'};
    return write(1, text, sizeof text) ? unused : NULL;
}

static void on_a_small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, sysconf(_SC_THREAD_STACK_MIN));
    pthread_create(&thread, &attributes, print_team, NULL);
    pthread_join(thread, NULL);
}

static void with_room_for_the_team_alone(void) {
    setrlimit(RLIMIT_NPROC, &(struct rlimit){2, 2});
    if (!setuid(54321)) print_team(NULL);
}

static void with_a_pending_loader_error(void) {
    dlopen("no-such-library.so", RTLD_NOW);
    print_team(NULL);
    puts(dlerror() ?: "lost");
}

static void after_a_limited_league(void) {
#pragma omp teams num_teams(1) thread_limit(1)
    print_team(NULL);
    print_team(NULL);
}

static void three_levels_deep(void) {
    int widest = 0;
#pragma omp parallel reduction(max : widest)
#pragma omp parallel num_threads(2) reduction(max : widest)
#pragma omp parallel num_threads(4) reduction(max : widest)
    widest = omp_get_num_threads();
    printf("%d\n", widest);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    if (!strcmp(name, "stack")) on_a_small_stack();
    if (!strcmp(name, "processes")) with_room_for_the_team_alone();
    if (!strcmp(name, "dlerror")) with_a_pending_loader_error();
    if (!strcmp(name, "league")) after_a_limited_league();
    if (!strcmp(name, "levels")) three_levels_deep();
}
