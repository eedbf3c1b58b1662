#include "untuned.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "process.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DIGITS "0123456789"

struct filler {
    const struct arguments *arguments;
    const char *cause;
    bool is_for_shell;
};

static _Noreturn void give_up(const struct filler *filler, const char *problem) {
    say("error: %s, and %s", filler->cause, problem);
    _exit(1);
}

static const char *last_value(char **pairs, const char *name, size_t length) {
    const char *value = NULL;
    for (; pairs && *pairs; pairs++)
        if (!strncmp(*pairs, name, length) && (*pairs)[length] == '=') value = *pairs + length + 1;
    return value;
}

/* Lists, and values that a shell would parse, need the rules that are in Python. */
static const char *value_of(const struct filler *filler, const char *name, size_t length) {
    const struct arguments *arguments = filler->arguments;
    const char *input = last_value(arguments->inputs, name, length);
    const char *value = input ? input : last_value(arguments->defaults, name, length);
    if (!value && !strncmp(name, "launch}", 7) && !arguments->has_launcher)
        return getenv("SLURM_JOB_ID") ? "srun" : "mpiexec";
    bool is_plain = value && *value && !value[strspn(value, ALPHANUMERIC "+-.,:/=@%")];
    if (is_plain || (value && !filler->is_for_shell && (input || *value != '['))) return value;
    say("error: %s, and the placeholder {%.*s} has no %s", filler->cause, (int)length, name,
        value ? "value that can be filled in without Python" : "value; give it a --default");
    _exit(2);
}

/* The length of the format at `text`, with its colon, as in {nb:4d}. Otherwise 0. */
static size_t format_length(const char *text) {
    const char *at = text;
    if (*at++ != ':') return 0;
    at += *at == '<' || *at == '>';
    bool is_aligned = at > text + 1;
    at += *at == '+';
    if (is_aligned && *at == '0') return 0;
    size_t width = strspn(at, DIGITS);
    at += width;
    size_t decimals = *at == '.' ? strspn(at + 1, DIGITS) : 0;
    at += decimals ? 1 + decimals : 0;
    if (*at && strchr(decimals ? "feEgG" : "feEgGds", *at))
        at++;
    else if (decimals)
        return 0;
    return width <= 3 && decimals <= 2 && at > text + 1 ? (size_t)(at - text) : 0;
}

/* `format` follows the colon, and ends at a brace. */
static void put_formatted(const struct filler *filler, FILE *output, const char *value,
                          const char *format) {
    char *rest, type = strchr(format, '}')[-1], text[512];
    double number = strtod(value, &rest);
    bool is_number = *value && !*rest && !value[strspn(value, DIGITS "+-.eE")];
    bool is_left = *format == '<' || (*format != '>' && !is_number);
    format += strspn(format, "<>");
    const char *sign = *format == '+' && *value != '-' ? "+" : "";
    if (!strchr("dfeEgG", type) && strchr("+0", *format)) type = 'd';
    format += *format == '+';
    bool has_zeros = *format == '0';
    int width = (int)strtol(format, &rest, 10), digits = *rest == '.' ? atoi(rest + 1) : 6;
    if (strchr("dfeEgG", type)) {
        if (!is_number || (type == 'd' && !(fabs(number) < 1e15 && number == (double)(long)number)))
            give_up(filler, "a value does not suit its placeholder's format");
        int length = snprintf(text, sizeof text,
                              strchr("df", type)   ? "%s%.*f"
                              : strchr("eE", type) ? "%s%.*e"
                                                   : "%s%.*g",
                              sign, type == 'd' ? 0 : digits, number);
        if (isupper(type) && strchr(text, 'e')) *strchr(text, 'e') = 'E';
        value = text;
        if (has_zeros && length < width) {
            if (strchr("+-", *value)) fputc(*value++, output), width--;
            for (; (int)strlen(value) < width; width--) fputc('0', output);
        }
    }
    if (filler->arguments->is_render && width && (int)strlen(value) > width)
        give_up(filler, "a value is too wide for its placeholder's format");
    fprintf(output, "%*s", is_left ? -width : width, value);
}

static void repeat(FILE *output, char brace, size_t count) {
    while (count--) fputc(brace, output);
}

/* As spec/trial/placeholders.py does it. A NUL follows the text. */
static char *filled(const struct filler *filler, const char *text, size_t *size) {
    char *result;
    const char *end = text + *size;
    FILE *output = open_memstream(&result, size);
    if (!output) give_up(filler, "there is no memory");
    for (const char *at = text; at < end;) {
        size_t opening = strspn(at, "{");
        const char *name = at + opening;
        size_t length = opening && !isdigit((unsigned char)*name) ? strspn(name, ALPHANUMERIC) : 0;
        size_t inside = length ? length + format_length(name + length) : 0;
        size_t closing = inside ? strspn(name + inside, "}") : 0;
        if (!closing || (opening == 1 && at > text && at[-1] == '$')) {
            size_t plain = opening ? opening : 1;
            fwrite(at, 1, plain, output);
            at += plain;
            continue;
        }
        size_t pairs = opening < closing ? opening : closing, dropped = pairs - pairs / 2;
        repeat(output, '{', opening - dropped);
        if (pairs % 2 == 0)
            fwrite(name, 1, inside, output);
        else if (inside == length)
            fputs(value_of(filler, name, length), output);
        else if (last_value(filler->arguments->inputs, name, length) ||
                 last_value(filler->arguments->defaults, name, length))
            put_formatted(filler, output, value_of(filler, name, length), name + length + 1);
        else
            fprintf(output, "{%.*s}", (int)inside, name);
        repeat(output, '}', closing - dropped);
        at = name + inside + closing;
    }
    if (ferror(output) || fclose(output)) give_up(filler, "there is no memory");
    return result;
}

static char *rendered(const struct filler *filler, const char *path, size_t *size) {
    struct stat status;
    /* What a pipe held has gone with the worker that read it. */
    FILE *file = !stat(path, &status) && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    char *text = file ? calloc((*size = (size_t)status.st_size) + 1, 1) : NULL;
    if (!text || fread(text, 1, *size, file) != *size)
        give_up(filler, "the template cannot be read again");
    return filled(filler, text, size);
}

static bool ends_in_sh(const char *word) {
    return strlen(word) >= 2 && !strcmp(word + strlen(word) - 2, "sh");
}

void run_without_python(const struct arguments *arguments, const char *cause, bool has_warned) {
    struct filler filler = {arguments, cause, false};
    char **words = arguments->words, *output = "";
    size_t size = 0;
    if (arguments->is_invalid) give_up(&filler, "the options cannot be read without it");
    if (!*words && (arguments->is_run || arguments->is_render))
        give_up(&filler, arguments->learns ? "the campaign file cannot be read without it"
                                           : "no command or template is given");
    if (arguments->is_render) output = rendered(&filler, *words, &size);
    bool follows_shell = false;
    for (size_t i = 0; arguments->is_run && words[i]; i++) {
        size_t length = strlen(words[i]);
        filler.is_for_shell |= follows_shell && *words[i] == '-' && strchr(words[i], 'c');
        words[i] = filled(&filler, words[i], &length);
        follows_shell |= ends_in_sh(words[i]);
    }
    if (!has_warned) say("warning: %s; running untuned", cause);
    if (arguments->is_sbatch)
        *--words = "sbatch"; /* in place of the word before its arguments */
    else if (!arguments->is_run)
        finish(0, output, size);
    command_fail(*words, command_exec(&(struct command){"", words, environ}));
}
