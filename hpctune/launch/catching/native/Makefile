# Builds the library that a job script's shells preload.
export OUTPUT ?= libhpctune_catch.so

# A shell from a software stack with an older glibc must be able to load it: see hooks.c.
.PHONY: catch
catch:
	$(CC) -std=gnu11 -O2 -fPIC -fvisibility=hidden -D_GNU_SOURCE -U_FORTIFY_SOURCE -Wall -Wextra \
		-Wshadow $(EXTRA) $(wildcard *.c) -shared -Wl,-z,relro,-z,now,--no-as-needed \
		$(if $(findstring -gnu,$(shell $(CC) -dumpmachine))$(wildcard /lib64/libdl.so.2),-l:libdl.so.2) -o "$$OUTPUT"
