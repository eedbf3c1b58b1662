// Runs a command as on a kernel that lacks something: without [n][f] COMMAND...
// n stands for namespaces, and f for seccomp filters.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **words) {
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, strchr(words[1], 'n') ? SYS_unshare : -1, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, strchr(words[1], 'f') ? SYS_seccomp : -1, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (count > 2 && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, program}))
        execvp(words[2], words + 2);
    return 127;
}
