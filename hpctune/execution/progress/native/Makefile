# Builds the library that makes programs write their progress lines at once.
export OUTPUT ?= libhpctune_lines.so

# It is loaded into containers too. Linked without libc, it asks for no version of any symbol.
# An older glibc has dlsym in libdl, which as an auxiliary library may be missing.
.PHONY: lines
lines:
	$(CC) -std=gnu11 -O2 -fPIC -D_GNU_SOURCE -U_FORTIFY_SOURCE -fno-stack-protector -Wall -Wextra \
		-Wshadow $(EXTRA) lines.c -shared -nostdlib -Wl,-z,relro,-z,nodelete \
		-Wl,--auxiliary=libdl.so.2 -o "$$OUTPUT"
