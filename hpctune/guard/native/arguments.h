/* The command line, as far as it must be understood without Python. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct arguments {
    char **all;    /* from the command's name on, as in `run --kb app.h5 -- ./app` */
    char **words;  /* a command, render's template, or sbatch's arguments */
    char **inputs; /* each NAME=VALUE */
    char **defaults;
    bool is_run, is_render, is_sbatch, is_tune;
    bool is_strict, learns, has_launcher, omits_command, is_invalid;
};

struct arguments arguments_parse(char **all);
size_t count_of(char *const *words);
