/* What launch/catching/preload.py tells the library. It is taken out of the environment before the
   shell starts, together with the library itself, so the script sees neither. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SETTINGS "HPCTUNE_CATCH="
#define PRELOAD "LD_PRELOAD="

/* The settings are fields that each begin with one of these, and end with SEPARATOR. */
#define SEPARATOR '\037'
enum tag {
    LIBRARY = 'e',    /* its entry in LD_PRELOAD */
    SCRIPT_PID = 'o', /* the job script's own process */
    LOG = 'l',        /* a descriptor of the job's stderr, and its inode; that process adds it */
    MARKER = 'n',     /* a file that exists until a line is caught, with an example for NOTICE */
    NOTICE = 'm',     /* what to say if none was */
    FOLLOWED = 'f',   /* a glob of shells, and of programs that only start another, such as env */
    LAUNCHER = 'L',   /* a glob of programs whose whole line is caught if a PROGRAM is on it */
    PROGRAM = 'p',    /* a glob of programs with a recipe */
    STEP = 'w',       /* one of the words that must follow the PROGRAM before it */
    TUNE = 't',       /* a word of `hpctune tune ... --` */
    RESUBMIT = 's',   /* a word of what stands for sbatch */
};

/* Returns false if there are none. */
bool settings_take(void);
void settings_add(enum tag tag, const char *value);
/* With NAME=, for a shell that this one starts. */
const char *settings_variable(void);

/* The first with this tag behind `earlier`, which may be NULL; or NULL. */
const char *setting_after(const char *earlier, enum tag tag);
const char *setting(enum tag tag);
/* The one right behind this, if it has the tag; or NULL. */
const char *setting_next_to(const char *earlier, enum tag tag);

/* Its value among `variables`, or NULL. `name` ends with "=". */
const char *value_in(char *const *variables, const char *name);
size_t count_of(char *const *words);
/* Not strtol, which new C libraries link to a new symbol. */
unsigned long number_at(const char *text);
