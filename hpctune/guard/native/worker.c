#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"
#include "python.h"
#include "reaper.h"

struct scratch {
    const char *folder;
    struct scratch *next;
};

/* Under a small `ulimit -f` nothing is held, since messages would be lost. */
static int new_held_file(void) {
    struct rlimit size;
    if (!getrlimit(RLIMIT_FSIZE, &size) && size.rlim_max < 1 << 20) return -1;
    return memfd_create("hpctune", MFD_CLOEXEC);
}

static _Noreturn void become_worker(int socket, int held, const char *attempt,
                                    const struct arguments *arguments) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    process_widen_limits();
    for (int stream = 0; stream < 3; stream++) fcntl(stream, F_SETFD, 0);
    fcntl(socket, F_SETFD, 0);
    int log = dup(process_log());
    dup2(held >= 0 ? held : log, STDERR_FILENO);
    /* It may be what breaks Python, without which nobody can read the campaign file. */
    if (arguments->learns && !strcmp(attempt, "untuned")) unsetenv("LD_PRELOAD");
    char role[100];
    snprintf(role, sizeof role, "--worker=%s,%d,%d,%zu", attempt, socket, log,
             count_of(arguments->words));
    const char *cause = python_exec(role, arguments->all);
    uint32_t header[] = {FAILED, (uint32_t)strlen(cause)};
    if (write_all(socket, header, sizeof header)) write_all(socket, cause, header[1]);
    _exit(127);
}

bool worker_start(struct worker *worker, const char *attempt, const struct arguments *arguments) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return false;
    pid_t guard = getpid();
    *worker = (struct worker){
        .socket = ends[0], .held = new_held_file(), .has_reaper = arguments->is_tune};
    if ((worker->pid = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != guard) _exit(1);
        if (worker->has_reaper) reaper_fork();
        become_worker(ends[1], worker->held, attempt, arguments);
    }
    close(ends[1]);
    if (worker->pid > 0) return true;
    int error = errno;
    close(worker->socket);
    close(worker->held);
    errno = error;
    return false;
}

/* Second by second, so that the time for which a job is suspended does not count. */
static bool has_spoken(int socket, int seconds) {
    for (int waited = 0; !seconds || waited < seconds; waited++)
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, seconds ? 1000 : -1) > 0) return true;
    return false;
}

struct message worker_receive(struct worker *worker, int seconds) {
    struct message message = {.kind = SILENT, .pipes = {-1, -1, -1, -1}};
    if (!has_spoken(worker->socket, seconds)) return message;
    message.kind = ENDED;
    uint32_t header[2];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof message.pipes)];
    struct msghdr received = {.msg_iov = &(struct iovec){header, sizeof header},
                              .msg_iovlen = 1,
                              .msg_control = control,
                              .msg_controllen = sizeof control};
    if (recvmsg(worker->socket, &received, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof header ||
        received.msg_flags & MSG_CTRUNC)
        return message;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&received);
    if (rights && rights->cmsg_len == CMSG_LEN(sizeof message.pipes))
        memcpy(message.pipes, CMSG_DATA(rights), sizeof message.pipes);
    if (!(message.bytes = calloc((size_t)header[1] + 1, 1))) return message;
    while (message.size < header[1]) {
        ssize_t count =
            read(worker->socket, message.bytes + message.size, header[1] - message.size);
        if (count <= 0) return message;
        message.size += (size_t)count;
    }
    message.kind = header[0];
    return message;
}

const char *worker_held(const struct worker *worker) {
    static char text[8192];
    ssize_t count = pread(worker->held, text, sizeof text - 1, 0);
    text[count > 0 ? count : 0] = '\0';
    return text;
}

void worker_show_held(struct worker *worker) {
    char chunk[4096];
    ssize_t count;
    for (off_t at = 0; (count = pread(worker->held, chunk, sizeof chunk, at)) > 0; at += count)
        write_all(process_log(), chunk, (size_t)count);
    close(worker->held);
    worker->held = -1;
}

/* A process that is stuck on a file system cannot even be killed, so the wait is bounded. */
static int reap(const struct worker *worker) {
    int status = SIGKILL, steps = 2000 * (worker->has_reaper ? REAPER_SECONDS : 1);
    for (int step = 0; step < steps && !waitpid(worker->pid, &status, WNOHANG); step++) {
        if (step % 100 == 0) kill(worker->pid, worker->has_reaper ? REAPER_STOP : SIGKILL);
        usleep(500);
    }
    return status;
}

void worker_note_scratch(struct worker *worker, const char *folder) {
    struct scratch *noted = *folder == '/' ? malloc(sizeof *noted) : NULL;
    if (!noted) return;
    *noted = (struct scratch){folder, worker->scratch};
    worker->scratch = noted;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)),
                        struct FTW *place __attribute__((unused))) {
    remove(path);
    return 0;
}

/* A library or the interpreter tells why it gives up, in a line that is not one of hpctune's. */
static const char *last_words(const struct worker *worker, int *length) {
    const char *last = "";
    for (const char *line = worker_held(worker); *line; line += strspn(line, "\n")) {
        bool is_own = !strncmp(line, "hpctune: ", 9);
        if (!is_own && *line != ' ' && strncmp(last, "Fatal", 5)) last = line;
        line += strcspn(line, "\n");
    }
    *length = (int)strcspn(last, "\n");
    return last;
}

const char *worker_end(struct worker *worker, const struct message *last, int seconds) {
    static char cause[2048];
    int status = reap(worker), length;
    for (; worker->scratch; worker->scratch = worker->scratch->next)
        nftw(worker->scratch->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    const char *words = last_words(worker, &length), *colon = length ? ": " : "";
    if (last->kind == FAILED)
        snprintf(cause, sizeof cause, "%s", last->bytes);
    else if (last->kind == SILENT)
        snprintf(cause, sizeof cause, "hpctune did not finish in %d s (HPCTUNE_TIMEOUT)", seconds);
    else if (WIFSIGNALED(status))
        snprintf(cause, sizeof cause, "hpctune's Python was ended by signal %d (%s)%s%.*s",
                 WTERMSIG(status), strsignal(WTERMSIG(status)), colon, length, words);
    else
        snprintf(cause, sizeof cause, "hpctune's Python exited with status %d%s%.*s",
                 WEXITSTATUS(status), colon, length, words);
    close(worker->socket);
    close(worker->held);
    worker->socket = worker->held = -1;
    return cause;
}
