/* A program with no OpenMP of its own. Its arguments are steps: now:PATH, lazy:PATH and
 * global:PATH open a library, call:N uses the Nth one, and close:N closes it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    void *libraries[16];
    int count = 0;
    for (int i = 1; i < argc; i++) {
        const char *step = strtok(argv[i], ":"), *what = strtok(NULL, "");
        if (!strcmp(step, "call")) {
            long items = ((long (*)(void))dlsym(libraries[atoi(what)], "count_items"))();
            printf("%ld %d\n", items, *(int *)dlsym(libraries[atoi(what)], "last_team"));
        } else if (!strcmp(step, "close")) {
            if (dlclose(libraries[atoi(what)])) return 3;
        } else {
            int mode = !strcmp(step, "lazy") ? RTLD_LAZY : RTLD_NOW;
            libraries[count] = dlopen(what, mode | (!strcmp(step, "global") ? RTLD_GLOBAL : 0));
            if (!libraries[count++]) return fprintf(stderr, "%s\n", dlerror());
        }
    }
}
