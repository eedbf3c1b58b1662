#include "reaper.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"

#define GRACE_SECONDS 5 /* between SIGTERM and SIGKILL, in which a launcher ends its remote tasks */

static pid_t parent_of(const char *pid) {
    char text[512];
    snprintf(text, sizeof text, "/proc/%s/stat", pid);
    FILE *file = fopen(text, "re");
    if (!file) return 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *name_end = strrchr(text, ')');
    return name_end && strlen(name_end) > 4 ? atoi(name_end + 4) : 0;
}

static void signal_children(int number) {
    DIR *processes = opendir("/proc");
    if (!processes) return;
    for (struct dirent *each; (each = readdir(processes));)
        if (atoi(each->d_name) > 0 && parent_of(each->d_name) == getpid())
            kill(atoi(each->d_name), number);
    closedir(processes);
}

/* Whether SIGCHLD or REAPER_STOP came, or 0 after half a second. */
static int next_signal(void) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, REAPER_STOP);
    int number = sigtimedwait(&awaited, NULL, &(struct timespec){0, 500000000});
    return number > 0 ? number : 0;
}

static int await_worker(pid_t worker) {
    double stopped = 0;
    for (int status;;) {
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == worker) return status;
        if (next_signal() == REAPER_STOP && !stopped) {
            stopped = now();
            kill(worker, SIGTERM);
        }
        if (stopped && now() - stopped > GRACE_SECONDS) kill(worker, SIGKILL);
        if (stopped && now() - stopped > GRACE_SECONDS + 1) return SIGKILL;
    }
}

/* The children of each one that ends become this process's own. */
static void end_descendants(void) {
    for (double began = now(); now() - began < GRACE_SECONDS + 2; next_signal()) {
        pid_t ended;
        while ((ended = waitpid(-1, NULL, WNOHANG)) > 0) continue;
        if (ended < 0) return;
        signal_children(now() - began > GRACE_SECONDS ? SIGKILL : SIGTERM);
    }
}

void reaper_fork(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_PDEATHSIG, REAPER_STOP);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t reaper = getpid(), worker = fork();
    if (worker < 0) _exit(1);
    if (worker) {
        int status = await_worker(worker);
        end_descendants();
        exit_like(status);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != reaper) _exit(1);
}
