#include "calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined __aarch64__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "the system calls of this architecture are not listed"
#endif

// Older headers lack these.
enum { IO_URING_SETUP = 425, MOVE_MOUNT = 429, OPENAT2 = 437, FCHMODAT2 = 452, LAST_KNOWN = 462 };
enum { NO_MITIGATIONS = 4, NEW_LISTENER = 8, NOTIFY = 0x7fc00000 };
enum { QUESTION = 0xfffff }; // no system call has this number

#define PATH(action, at) {action, NONE, at, at + 1}
#define AT(action, at) {action, at, at + 1, at + 2}
#define DESCRIPTOR {DESCRIBES, 0, NONE, NONE}

static const struct call CALLS[] = {
    {SYS_openat, {AT(OPENS, 0)}},
    {SYS_mkdirat, {AT(MAKES, 0)}},
    {SYS_mknodat, {AT(MAKES, 0)}},
    {SYS_symlinkat, {AT(MAKES, 1)}},
    {SYS_unlinkat, {AT(REMOVES, 0)}},
    {SYS_renameat, {AT(NAMES, 0), AT(NAMES, 2)}},
    {SYS_renameat2, {AT(NAMES, 0), AT(NAMES, 2)}},
    {SYS_linkat, {{LINKS, 0, 1, 4}, AT(MAKES, 2)}},
    {SYS_truncate, {PATH(TRUNCATES, 0)}},
    {SYS_fchmodat, {AT(DESCRIBES, 0)}},
    {FCHMODAT2, {AT(DESCRIBES, 0)}},
    {SYS_fchownat, {AT(DESCRIBES, 0)}},
    {SYS_utimensat, {AT(DESCRIBES, 0)}},
    {SYS_setxattr, {PATH(DESCRIBES, 0)}},
    {SYS_lsetxattr, {PATH(DESCRIBES, 0)}},
    {SYS_removexattr, {PATH(DESCRIBES, 0)}},
    {SYS_lremovexattr, {PATH(DESCRIBES, 0)}},
    {SYS_fchmod, {DESCRIPTOR}},
    {SYS_fchown, {DESCRIPTOR}},
    {SYS_fsetxattr, {DESCRIPTOR}},
    {SYS_fremovexattr, {DESCRIPTOR}},
    {SYS_chdir, {PATH(ENTERS, 0)}},
#ifdef __x86_64__
    {SYS_open, {PATH(OPENS, 0)}},
    {SYS_creat, {PATH(CREATES, 0)}},
    {SYS_mkdir, {PATH(MAKES, 0)}},
    {SYS_mknod, {PATH(MAKES, 0)}},
    {SYS_symlink, {PATH(MAKES, 1)}},
    {SYS_unlink, {PATH(NAMES, 0)}},
    {SYS_rmdir, {{REMOVES, NONE, 0, NONE}}},
    {SYS_rename, {PATH(NAMES, 0), PATH(NAMES, 1)}},
    {SYS_link, {PATH(NAMES, 0), PATH(MAKES, 1)}},
    {SYS_chmod, {PATH(DESCRIBES, 0)}},
    {SYS_chown, {PATH(DESCRIBES, 0)}},
    {SYS_lchown, {PATH(DESCRIBES, 0)}},
    {SYS_utime, {PATH(DESCRIBES, 0)}},
    {SYS_utimes, {PATH(DESCRIBES, 0)}},
    {SYS_futimesat, {AT(DESCRIBES, 0)}},
#endif
};

// These reach files in ways that the supervisor cannot follow. Programs do without them on
// older kernels too.
static const int UNSEEN[] = {IO_URING_SETUP, OPENAT2,    SYS_open_by_handle_at, SYS_mount,
                             MOVE_MOUNT,     SYS_chroot, SYS_pivot_root,        SYS_setns};

#define COUNT(array) (sizeof array / sizeof *array)

static struct sock_filter program[256];
static unsigned short length;

static void add(int code, unsigned value, int if_so, int if_not) {
    program[length++] = (struct sock_filter){code, if_so, if_not, value};
}

static void load(size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0); }

static void return_if(int comparison, unsigned value, unsigned result) {
    add(BPF_JMP | comparison, value, 0, 1);
    add(BPF_RET, result, 0, 0);
}

const struct call *call_numbered(int number) {
    const struct call *call = CALLS;
    while (call->number != number) call++;
    return call;
}

int install_filter(void) {
    unsigned unknown = settings.has_namespace ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | ENOSYS;
    load(offsetof(struct seccomp_data, arch));
    add(BPF_JMP | BPF_JEQ, ARCHITECTURE, 1, 0);
    add(BPF_RET, unknown, 0, 0);
    load(offsetof(struct seccomp_data, nr));
    return_if(BPF_JEQ, QUESTION, SECCOMP_RET_ERRNO | EALREADY);
    return_if(BPF_JGT, LAST_KNOWN, unknown);
    for (size_t at = 0; at < COUNT(UNSEEN); at++) return_if(BPF_JEQ, UNSEEN[at], unknown);
    for (const struct call *call = CALLS; call < CALLS + COUNT(CALLS); call++) {
        if (call->operands[0].action != OPENS) {
            return_if(BPF_JEQ, call->number, NOTIFY);
            continue;
        }
        add(BPF_JMP | BPF_JEQ, call->number, 0, 4);
        load(offsetof(struct seccomp_data, args) + 8 * call->operands[0].flags);
        return_if(BPF_JSET, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, NOTIFY);
        add(BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
    }
    add(BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    // Before Linux 5.16, a filter would also restrict speculation, which slows the program.
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, NEW_LISTENER | NO_MITIGATIONS,
                   &(struct sock_fprog){length, program});
}

bool is_filtered(void) { return syscall(QUESTION) < 0 && errno == EALREADY; }
