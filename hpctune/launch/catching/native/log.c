#include "log.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lines.h"
#include "settings.h"

#define LOWEST_DESCRIPTOR 214 /* above those that scripts use */
#define MOST_EXAMPLE_BYTES 200

static bool is_job_script(void) { return number_at(setting(SCRIPT_PID)) == (unsigned)getpid(); }

void log_start(void) {
    if (is_job_script() && !setting(LOG)) {
        char text[50];
        int kept = fcntl(STDERR_FILENO, F_DUPFD, LOWEST_DESCRIPTOR);
        snprintf(text, sizeof text, "%d %lu", kept < 0 ? 0 : kept, inode_of(kept));
        settings_add(LOG, text);
    }
    fcntl(log_descriptor(), F_SETFD, FD_CLOEXEC);
}

/* csh closes it, and a script may put another file in its place. */
int log_descriptor(void) {
    const char *kept = setting(LOG);
    int descriptor = (int)number_at(kept);
    return descriptor && inode_of(descriptor) == number_at(strchr(kept, ' ') + 1) ? descriptor : -1;
}

void log_line(const char *start, const char *end) {
    struct iovec parts[] = {{(char *)start, strlen(start)}, {(char *)end, strlen(end)}, {"\n", 1}};
    (void)!writev(log_descriptor() < 0 ? STDERR_FILENO : log_descriptor(), parts, 3);
}

void note_example(char *const *words) {
    char line[MOST_EXAMPLE_BYTES + 5] = "";
    for (size_t length = 0; *words; words++, length = strlen(line)) {
        const char *quote = !**words || strpbrk(*words, " \t\n\"$&()*;<>?[\\`{|") ? "'" : "";
        if (length + strlen(*words) + 3 > MOST_EXAMPLE_BYTES) {
            strcat(line, " ...");
            break;
        }
        sprintf(line + length, " %s%s%s", quote, *words, quote);
    }
    int marker = open(setting(MARKER), O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (marker < 0) return;
    (void)!write(marker, line, strlen(line));
    close(marker);
}

void cancel_notice(void) { unlink(setting(MARKER)); }

void give_notice(void) {
    char example[MOST_EXAMPLE_BYTES + 5] = "";
    int marker = is_job_script() ? open(setting(MARKER), O_RDONLY | O_CLOEXEC) : -1;
    if (marker < 0) return;
    (void)!read(marker, example, sizeof example - 1);
    close(marker);
    cancel_notice();
    log_line(setting(NOTICE), example);
}
