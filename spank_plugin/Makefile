# Needs the headers of the Slurm release that will load it: make CPPFLAGS=-I/opt/slurm/include
CFLAGS ?= -O2
OUTPUT ?= hpctune.so
SOURCES := hpctune.c carried.c helper.c variables.c
HARDENING := -fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -Wl,-z,relro

# Always built anew, since Slurm's headers may have changed.
.PHONY: plugin clean
plugin:
	$(CC) -std=gnu11 -shared -fPIC -Wall -Wextra -Wno-unused-parameter $(HARDENING) $(EXTRA) \
		$(CPPFLAGS) $(CFLAGS) -Wl,--version-script=exports.map $(SOURCES) -o $(OUTPUT) $(LDFLAGS)

clean:
	rm -f hpctune.so
