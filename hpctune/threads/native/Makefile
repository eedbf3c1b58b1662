# Builds the thread library. The package's build, the linter and the tests all come here.
export OUTPUT ?= libhpctune_$(or $(MAKECMDGOALS),threads).so
SOURCES := $(wildcard *.c code/*.c policies/*.c *.S)
OFFSTAGE := $(wildcard offstage/*.c policies/*.c) senses.c contention.c load.c system.c

# It is loaded into containers too, so it may need nothing that glibc 2.17 or musl lacks: no
# fortified calls, and no symbol versions for what stub/moved.c lists.
FLAGS := -std=gnu11 -O2 -fPIC -fvisibility=hidden -fstack-protector-strong -D_GNU_SOURCE \
	-U_FORTIFY_SOURCE -fno-math-errno -Wall -Wextra -Wshadow -Wno-unused-parameter
LINKING := -shared -Wl,-z,relro,-z,now,-z,nodelete,-Bsymbolic-functions,--build-id,--no-as-needed

.PHONY: threads offstage
threads:
	stubs=$$(mktemp -d) && trap 'rm -r "$$stubs"' EXIT && \
	for name in libdl.so.2 libpthread.so.0; do \
		$(CC) -shared -fPIC -nostdlib -Wl,-soname,$$name stub/moved.c -o "$$stubs/$$name"; \
	done && \
	$(CC) $(FLAGS) $(EXTRA) $(SOURCES) $(LINKING) "$$stubs"/* -o "$$OUTPUT"

# The same policies for Python to drive, over recorded times or on a simulated node.
offstage:
	$(CC) $(FLAGS) $(EXTRA) $(OFFSTAGE) -shared -lm -o "$$OUTPUT"
