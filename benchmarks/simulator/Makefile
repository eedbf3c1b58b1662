# The simulator, with the thread library's own policies, estimator and choice of waiting.
NATIVE := ../../hpctune/threads/native
SHARED := policies/* replay/instance sensing/estimator sensing/contention sensing/load \
	sensing/wait_choice sensing/wait_probe system/files
FLAGS := -iquote $(NATIVE) -std=gnu11 -O2 -fPIC -fvisibility=hidden -fno-math-errno -D_GNU_SOURCE \
	-Wall -Wextra -Wshadow -Wno-unused-parameter

.PHONY: simulator
simulator:
	$(CC) $(FLAGS) $(EXTRA) $(wildcard *.c $(SHARED:%=$(NATIVE)/%.c)) -shared -lm -o "$(OUTPUT)"
