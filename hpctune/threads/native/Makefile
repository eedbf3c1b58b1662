# Builds the thread library. The package's build, the linter and the tests all come here.
export OUTPUT ?= libhpctune_threads.so
SOURCES := $(wildcard *.c policies/*.c *.S)

# Fortified calls and versions after glibc 2.17 are missing in some containers; see old_glibc.h.
FLAGS := -std=gnu11 -O2 -fPIC -fvisibility=hidden -fstack-protector-strong -D_GNU_SOURCE \
	-U_FORTIFY_SOURCE -include old_glibc.h -Wall -Wextra -Wshadow -Wno-unused-parameter
LINKING := -shared -Wl,-z,relro,-z,now,-z,nodelete,-Bsymbolic-functions,--build-id
LIBRARIES := -Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0

.PHONY: library
library:
	$(CC) $(FLAGS) $(EXTRA) $(SOURCES) $(LINKING) $(LIBRARIES) -o "$$OUTPUT"
