/* usage: sharing [filtered]
 *
 * Starts regions with no barrier inside, for long enough that spinning is tried. In each, the
 * second thread joins the first on its CPU, and they take turns in spin loops of their own. So
 * neither way of waiting is fast. Or a seccomp filter ends any process that asks for a CPU, and only
 * sleeping brings the threads together. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static int forbid_affinity(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_setaffinity, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
}

static void go_to(int cpu) {
    cpu_set_t allowed, one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_getaffinity(0, sizeof allowed, &allowed);
    sched_setaffinity(0, sizeof one, &one);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

int main(int argc, char **argv) {
    if (argc > 1 && forbid_affinity()) return 1;
    for (double end = omp_get_wtime() + 2; omp_get_wtime() < end;) {
        int cpu = sched_getcpu();
        atomic_int turn = 0;
#pragma omp parallel for num_threads(2)
        for (int part = 0; part < 2; part++) {
            if (part && argc == 1) go_to(cpu);
            for (int own = part; own < 8; own += 2, turn++)
                while (turn != own) continue;
        }
    }
}
