/* The calling thread's signal mask. An older glibc has pthread_sigmask only in libpthread. */
#pragma once
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Bit n - 1 stands for signal n. Returns the mask as it was. */
static inline uint64_t signals_block(uint64_t signals) {
    uint64_t before = 0;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &signals, &before, sizeof signals);
    return before;
}

static inline void signals_restore(uint64_t mask) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}
