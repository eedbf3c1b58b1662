// hpctune_confine ROLE MECHANISMS ID SCRATCH FOLDER TRIALS [COMMAND...]
//
// Runs a command so that it changes none of the user's files. ROLE is one of:
//   command   a trial's whole command
//   launcher  the same, if it starts tasks
//   task      one of those
//   hold      no command: prints the root under which the trial's files can be read, and removes
//             SCRATCH once standard input ends
// MECHANISMS has any of the letters n (namespace), f (filter) and l (linked folder).
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calls.h"
#include "common.h"
#include "local_folders.h"
#include "mounts.h"
#include "namespace.h"
#include "supervisor.h"

enum { HEARTBEAT_MILLISECONDS = 5000 };

static const char *role;
static sigset_t first_mask;

static bool is(const char *name) { return !strcmp(role, name); }

// A launcher's server shares files with its tasks, in a folder that it made for this launch.
static void add_launcher_folders(void) {
    static const char *const variables[] = {
        "PMIX_SERVER_TMPDIR", "PMIX_DSTORE_ESH_BASE_PATH",        "PMIX_DSTORE_21_BASE_PATH",
        "PALS_SPOOL_DIR",     "OMPI_MCA_orte_jobfam_session_dir", "OMPI_FILE_LOCATION"};
    for (size_t at = 0; at < sizeof variables / sizeof *variables; at++) {
        char *path = getenv(variables[at]) ? realpath(getenv(variables[at]), NULL) : NULL;
        if (!path || is_within(path, settings.tmpdir) || is_within(settings.folder, path)) continue;
        if (strstr(path, "/pmix") || strstr(path, "/ompi.") || strstr(path, "/prte") ||
            strstr(path, "/mpi_cray")) {
            settings.open[settings.open_count++] = path;
            settings.launcher_count++;
        }
    }
}

static void read_settings(int count, char **words) {
    errno = EINVAL;
    if (count < 7) fail("reading the arguments");
    role = words[1];
    settings.has_namespace = strchr(words[2], 'n');
    settings.has_filter = strchr(words[2], 'f');
    settings.is_linked = strchr(words[2], 'l');
    settings.scratch = words[4];
    settings.folder = words[5];
    settings.command = words + 7;
    print(settings.root, "%s/root", settings.scratch);
    print(settings.local, LOCAL_PARENT "/" LOCAL_PREFIX "%s", words[3]);
    print(settings.tmpdir, "%s.tmp", settings.local);
    print(settings.mounts, "%s/mounts", settings.local);
    print(settings.original, "%s/original", settings.mounts);
    settings.open[settings.open_count++] = settings.tmpdir;
    settings.open[settings.open_count++] = words[6];
    add_launcher_folders();
}

// Without a namespace, the linked folder has another path than the user's.
static void redirect_arguments(void) {
    for (char **word = settings.command; *word; word++) {
        char *path = **word == '/' ? *word : strstr(*word, "=/");
        if (path && *path == '=') path++;
        if (!path || !is_within(path, settings.folder) || is_within(path, settings.open[1]))
            continue;
        if (asprintf(word, "%.*s%s%s", (int)(path - *word), *word, settings.root, path) < 0)
            fail("changing an argument");
    }
}

// The links must lead somewhere in a container too. Apptainer reads either variable.
static void bind_into_containers(void) {
    const char *names[] = {"APPTAINER_BIND", "SINGULARITY_BIND"};
    const char *own = getenv(names[0]) ? getenv(names[0]) : getenv(names[1]);
    char *all;
    if (asprintf(&all, "%s%s%s,%s", own ? own : "", own && *own ? "," : "", settings.original,
                 settings.tmpdir) > 0)
        for (int at = 0; at < 2; at++) setenv(names[at], all, 1);
}

static _Noreturn void become_command(void) {
    setenv("TMPDIR", settings.tmpdir, 1);
    if (is("launcher")) {
        setenv("SLURM_PMIX_TMPDIR", "/dev/shm", 1); // where Open MPI's tasks keep their session
    } else {
        setenv("SLURM_CONF", "/dev/null", 1); // what it asked Slurm to start would be unconfined
        if (settings.has_namespace)
            bind_into_containers();
        else
            redirect_arguments();
    }
    char *program = *settings.command ? *settings.command : "";
    execvp(program, settings.command);
    Path here; // launchers look in the current folder too
    if (errno == ENOENT && !strchr(program, '/'))
        execv(print(here, "./%s", program), settings.command);
    int error = errno;
    dprintf(2, "cannot run %s: %s\n", program, strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

// The child shares this process's descriptors until its exec, and so hands over the listener.
static pid_t start_command(int listener) {
    Path folder;
    print(folder, "%s%s", settings.has_namespace ? "" : settings.root, settings.folder);
    if (is("task") && !getcwd(folder, sizeof folder)) fail("finding the current folder");
    pid_t child = syscall(SYS_clone, CLONE_FILES | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
    if (child < 0) fail("starting a process");
    if (child) return child;
    if (settings.has_namespace) enter_namespace();
    if (chdir(folder)) fail("entering %s", folder);
    setenv("PWD", folder, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (settings.has_filter) {
        int installed = install_filter();
        if (installed < 0 || dup3(installed, listener, O_CLOEXEC) < 0)
            fail("installing a seccomp filter");
    }
    sigprocmask(SIG_SETMASK, &first_mask, NULL);
    become_command();
}

// Slurm's warning of the time limit is meant for the real run, to which `tune` passes it on.
static void note_warning(int number) {
    Path note;
    if (number == SIGUSR1 || number == SIGUSR2)
        close(creat(print(note, "%s/signal-%d", settings.open[1], number), 0600));
}

// Returns the command's wait status.
static int supervise(const sigset_t *blocked) {
    int signals = signalfd(-1, blocked, SFD_CLOEXEC), listener = open("/", O_PATH | O_CLOEXEC);
    prctl(PR_SET_CHILD_SUBREAPER, 1); // Yama lets only an ancestor read a process's memory
    pid_t child = start_command(listener);
    struct pollfd watched[] = {{signals, POLLIN, 0}, {listener, POLLIN, 0}};
    for (;;) {
        poll(watched, 1 + settings.has_filter, -1);
        if (watched[1].revents & POLLIN)
            answer_call(listener);
        else if (watched[1].revents)
            watched[1].fd = -1;
        struct signalfd_siginfo received;
        if (!watched[0].revents || read(signals, &received, sizeof received) < 0) continue;
        // hpctune signals each process itself, and a launcher takes a second signal badly.
        if (received.ssi_signo != SIGCHLD && is("task") && getenv("SLURM_STEP_ID")) {
            note_warning((int)received.ssi_signo);
            kill(child, received.ssi_signo);
        }
        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == child) return status;
    }
}

static void hold(pid_t member) {
    char byte;
    if (member) dprintf(1, "/proc/%d/root", member);
    dprintf(1, "/\n");
    while (!poll(&(struct pollfd){0, POLLIN, 0}, 1, HEARTBEAT_MILLISECONDS) ||
           read(0, &byte, 1) > 0)
        utimensat(AT_FDCWD, settings.scratch, NULL, 0);
    remove_tree(AT_FDCWD, settings.scratch);
}

static int exit_like(int status) {
    if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

int main(int count, char **words) {
    read_settings(count, words);
    // A launcher's tasks on its own node are confined with it.
    if (is("task") && (settings.has_namespace ? has_trial_mounts("") : is_filtered()))
        become_command();

    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGTSTP);
    sigprocmask(SIG_BLOCK, &blocked, &first_mask);
    signal(SIGCHLD, SIG_DFL);
    hold_local_folders();
    pid_t member = settings.has_namespace ? find_namespace() : 0;
    int status = 0;
    if (is("hold"))
        hold(member);
    else
        status = supervise(&blocked);
    release_namespace();
    release_local_folders();
    return exit_like(status);
}
