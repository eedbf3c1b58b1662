#define _GNU_SOURCE
#include "helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "variables.h"

#define MOST_ANSWER_BYTES (2 * MOST_VALUE_BYTES)
#define GREETING "hpctune answer 1"

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* The Python modules that a job has loaded are not for the site's hpctune. */
static char **without_python_settings(char **environment) {
    size_t count = 0, kept = 0;
    while (environment[count]) count++;
    char **copy = calloc(count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        if (!starts_with(environment[i], "PYTHON")) copy[kept++] = environment[i];
    return copy;
}

/* Not posix_spawn, which would make the caller wait for a program on a hung file system. */
static pid_t start(const char *program, const char *seconds, char **environment, int output) {
    char **own = without_python_settings(environment);
    pid_t child = own ? fork() : -1;
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        setsid();
        dup2(output, STDOUT_FILENO);
        int nothing = open("/dev/null", O_RDWR);
        dup2(nothing, STDIN_FILENO);
        dup2(nothing, STDERR_FILENO);
        execle(program, program, "plugin", "--timeout", seconds, (char *)NULL, own);
        _exit(127);
    }
    free(own);
    return child;
}

/* Returns what went wrong, or NULL once the answer is whole. */
static const char *read_answer(int input, double deadline, char *answer) {
    size_t length = 0;
    while (length < 2 || answer[length - 1] || answer[length - 2]) {
        double left = deadline - now();
        if (!(left > 0)) return "did not answer in time";
        if (length == MOST_ANSWER_BYTES) return "gave too long an answer";
        if (poll(&(struct pollfd){input, POLLIN, 0}, 1, 50) <= 0) continue;
        ssize_t count = read(input, answer + length, MOST_ANSWER_BYTES - length);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) return "is missing, or failed";
        length += (size_t)count;
    }
    if (strcmp(answer, GREETING)) return "gave an answer that this plugin cannot read";
    memmove(answer, answer + sizeof GREETING, length - sizeof GREETING);
    for (const char *line = answer; *line; line += strlen(line) + 1)
        if (strlen(line) > MOST_VALUE_BYTES) return "gave too long an answer";
    return NULL;
}

/* A process that is stuck on a file system cannot even be killed, so the wait is bounded too. */
static void end(pid_t child) {
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    for (double deadline = now() + 1; !waitpid(child, NULL, WNOHANG) && now() < deadline;)
        usleep(1000);
}

char *helper_ask(const char *program, const char *seconds, char **environment) {
    const char *trouble = "could not be started";
    char *answer = malloc(MOST_ANSWER_BYTES);
    int ends[2];
    if (!program || *program != '/') {
        program = "hpctune=";
        trouble = "in plugstack.conf needs an absolute path";
    } else if (answer && !pipe2(ends, O_CLOEXEC)) {
        pid_t child = start(program, seconds, environment, ends[1]);
        close(ends[1]);
        if (child > 0) {
            trouble = read_answer(ends[0], now() + strtod(seconds, NULL), answer);
            end(child);
        }
        close(ends[0]);
    }
    if (!trouble) return answer;
    slurm_spank_log("hpctune: warning: %s %s; running untuned", program, trouble);
    free(answer);
    return NULL;
}
