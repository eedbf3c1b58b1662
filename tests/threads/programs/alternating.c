/* usage: alternating LIBRARY LIBRARY
 *
 * Calls two builds of plugin.c in turn, for ever. */
#include <dlfcn.h>

int main(int argc, char **argv) {
    long (*count_items[2])(void);
    for (int i = 0; i < 2; i++) count_items[i] = dlsym(dlopen(argv[1 + i], RTLD_NOW), "count_items");
    for (unsigned call = 0;; call++) count_items[call / 20 % 2]();
}
