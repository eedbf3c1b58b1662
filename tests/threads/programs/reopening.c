/* usage: reopening LIBRARY
 *
 * Built with -DLIBRARY, it has barriers, and its second loading stalls in the middle of the
 * relocations. Built without, it uses that library for a moment, closes it and opens it again. */
#include <dlfcn.h>
#include <omp.h>

#ifdef LIBRARY
extern int is_second_loading;

static int zero(void) { return 0; }

static int (*resolve(void))(void) {
    for (volatile long i = 0; is_second_loading && i < 600000000; i++) continue;
    return zero;
}

static int resolved(void) __attribute__((ifunc("resolve")));

int work(void) {
#pragma omp parallel
    for (int round = 0; round < 2; round++) {
        for (volatile int i = 0; i < 50000; i++) continue;
#pragma omp barrier
    }
    return resolved();
}
#else
int is_second_loading;

int main(int argc, char **argv) {
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    int (*work)(void) = (int (*)(void))dlsym(library, "work");
    for (double end = omp_get_wtime() + 0.15; omp_get_wtime() < end;) work();
    dlclose(library);
    is_second_loading = 1;
    return !dlopen(argv[argc - 1], RTLD_NOW);
}
#endif
