# Builds the wrapper that confines a trial.
export OUTPUT ?= hpctune_confine
BUILD = $(CC) -std=gnu11 -O2 -D_GNU_SOURCE -Wall -Wextra -Wshadow $(EXTRA) $(wildcard *.c) -s -o "$$OUTPUT"

# Static where the system allows it, so that it starts at once whatever libraries the job has.
.PHONY: confine
confine:
	$(BUILD) -static 2>/dev/null || $(BUILD)
