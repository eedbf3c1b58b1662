/* usage: TARGET FILE...
 *
 * Runs a target without libFuzzer, and prints for each file whether it got past the checks. */
#include <stdio.h>

#include "harness.h"

int main(int argc, char **argv) {
    static uint8_t bytes[1 << 20];
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        CHECK(file);
        size_t size = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        printf("%s %s\n", fuzz((struct input){bytes, size}) ? "accepted" : "refused", argv[i]);
        fflush(stdout);
        release_taken();
    }
}
