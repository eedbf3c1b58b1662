/* Passes barriers until the thread library begins to redirect them, holds it up there, and forks.
 * The child needs the loader's lock. */
#define _GNU_SOURCE
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_bool is_redirecting;

int mprotect(void *address, size_t size, int access) {
    if (!atomic_exchange(&is_redirecting, 1)) usleep(300000);
    return (int)syscall(SYS_mprotect, address, size, access);
}

static int visit(struct dl_phdr_info *info, size_t size, void *unused) { return 0; }

int main(void) {
    while (!is_redirecting) {
#pragma omp parallel
        for (int round = 0; round < 2; round++) {
            for (volatile int i = 0; i < 50000; i++) continue;
#pragma omp barrier
        }
    }
    if (!fork()) {
        alarm(5);
        _exit(dl_iterate_phdr(visit, NULL));
    }
    int status;
    wait(&status);
    printf("the child ended with status %d\n", status);
}
