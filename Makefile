PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NATIVE := hpctune/threads/native
CONFINE := hpctune/execution/confinement/native
APP := hpctune/app/native
GUARD := hpctune/guard/native
LINES := hpctune/execution/progress/native
CATCH := hpctune/launch/catching/native
DEMO := build/demo
# These need idle CPUs: they watch how threads react to load, train on it, run HPL or time jobs.
ALONE := $(patsubst %,tests/threads/test_%.py,adapting check corners programs training) \
	tests/cluster/test_examples.py tests/cluster/test_scale.py
# `make test` tries the plugin, the launchers and the real codes on this machine's Slurm, and leaves
# the rest to `make test-slurm`.
ON_ANY_SLURM := $(patsubst %,tests/cluster/test_%.py,backends codes plugin starting wrapper)
ON_CURRENT_SLURM := $(filter-out $(ON_ANY_SLURM),$(wildcard tests/cluster/test_*.py))

# The tests start hpctune a thousand times.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-campaign quick test test-slurm test-cluster lint benchmarks learning-benchmarks \
	replayed-benchmarks expert-benchmarks tune-benchmarks clean

demo: $(VENV)/installed
	mkdir -p $(DEMO)
	$(CC) -O2 campaigns/heat.c -o $(DEMO)/heat
	cd $(DEMO) && $(abspath $(BIN))/hpctune tune --kb heat.h5 --spend 40s -- ./heat 10000 > heat.out
	tail -n 1 $(DEMO)/heat.out

demo-campaign: $(VENV)/installed
	$(BIN)/hpctune campaign run campaigns/stencil.toml --kb $(DEMO)/stencil.h5
	$(BIN)/hpctune run --strict --kb $(DEMO)/stencil.h5 --input n=256 -- \
		'{build_dir}/stencil' --size '{n}' --sweeps '{sweeps}' --omega '{omega}'

# Long simulated campaigns and histories, and the browser.
SLOW := cluster install campaign/test_modelling.py campaign/test_searching.py \
	knowledge/test_gathering.py production/test_learning.py report/test_page.py \
	$(patsubst %,campaign/test_%.py,confirmation cost outages small_inputs) \
	exploration/test_one_planner.py exploration/test_short_trials.py learning/test_rates.py \
	production/test_commands.py trial_jobs/test_campaigns.py trial_jobs/test_scale.py
# The test that is left out by name starts its processes from threads.
quick: $(VENV)/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -p in_process -q -rfE -n 2 --dist worksteal \
		$(addprefix --ignore tests/,$(SLOW)) -k 'not test_forty_runs_eight_at_a_time'

test: $(VENV)/installed
	$(BIN)/pytest -n 4 --dist worksteal $(addprefix --ignore ,$(ALONE) $(ON_CURRENT_SLURM))
	$(BIN)/pytest $(filter-out $(ON_CURRENT_SLURM),$(ALONE))

# As root on Debian 12. trixie has Slurm 24.11, and sid the newest release.
SUITE ?= trixie
test-slurm:
	CLUSTER_FEATURES='cgroups accounting' tests/cluster/debian-root.sh $(SUITE) make test-cluster

# That release has none of the scientific codes installed.
test-cluster: $(VENV)/installed
	$(BIN)/pytest -n 7 --dist worksteal $(filter-out $(ALONE) %/test_codes.py,$(wildcard tests/cluster/test_*.py))
	$(BIN)/pytest $(filter tests/cluster/%,$(ALONE))

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(CC) -std=c11 -O2 -fopenmp -Wall -Wextra -Werror campaigns/stencil.c -o /dev/null -lm
	$(CC) -std=c11 -O2 -fopenmp -Wall -Wextra -Werror campaigns/threads.c -o /dev/null
	$(CC) -std=c11 -O2 -Wall -Wextra -Werror campaigns/heat.c -o /dev/null
	$(CC) -std=c11 -O2 -I$(APP) -Wall -Wextra -Werror -c campaigns/pricer/pricer.c -o /dev/null
	$(MAKE) -sC $(NATIVE) threads replay EXTRA=-Werror OUTPUT=/dev/null
	$(MAKE) -sC benchmarks/simulator EXTRA=-Werror OUTPUT=/dev/null
	$(MAKE) -sC $(CONFINE) EXTRA=-Werror OUTPUT=/dev/null
	$(MAKE) -sC $(APP) EXTRA=-Werror OUTPUT=/dev/null
	$(MAKE) -sC $(GUARD) EXTRA=-Werror OUTPUT=/dev/null
	$(MAKE) -sC $(LINES) EXTRA=-Werror OUTPUT=/dev/null
	$(MAKE) -sC $(CATCH) EXTRA=-Werror OUTPUT=/dev/null
	$(MAKE) -sC spank_plugin EXTRA=-Werror OUTPUT=/dev/null

benchmarks: $(VENV)/installed
	set -e; for script in trial_overhead startup scaling many_workers confirmation large_report \
		threads_overhead threads_speed plugin_overhead in_production long_history payback \
		projection campaign_cost confinement; do \
		$(BIN)/python benchmarks/$$script.py; done

# SPACES is a folder of measured spaces; docs/benchmarks.md gives its form.
learning-benchmarks: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[peers]'
	$(BIN)/python benchmarks/models.py $(SPACES)
	$(BIN)/python benchmarks/proposal.py
	$(BIN)/python benchmarks/search_cost.py $(SPACES)
	$(BIN)/python benchmarks/search.py $(SPACES) --keep build/peers

# MEASUREMENTS is a folder of measurements at several sizes; docs/benchmarks.md credits them.
replayed-benchmarks: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[peers]'
	set -e; for script in sizing small_inputs climbing several_goals knob_kinds experts_simulated \
		experts_mixture; do \
		$(BIN)/python benchmarks/$$script.py $(MEASUREMENTS); done

# With the programs that benchmarks/jobs.py names.
tune-benchmarks: $(VENV)/installed
	set -e; for script in tune_gain tune_cost tune_pme; do $(BIN)/python benchmarks/$$script.py; done

# On a node of your own, with nothing else running.
expert-benchmarks: $(VENV)/installed
	set -e; for script in experts_real coscheduling experts_speed calibration; do \
		$(BIN)/python benchmarks/$$script.py --keep build/experts; done
	$(BIN)/python benchmarks/experts_simulated.py

clean:
	rm -rf build $(VENV) $(NATIVE)/*.so $(APP)/*.so $(LINES)/*.so $(CATCH)/*.so $(GUARD)/hpctune_guard
	rm -f $(CONFINE)/hpctune_confine

$(VENV)/installed: pyproject.toml setup.py hpctune/start.py $(wildcard $(CONFINE)/*.[ch]) \
		$(wildcard $(APP)/*.[ch] $(LINES)/*.c $(GUARD)/*.[ch] $(CATCH)/*.[ch] \
		$(addprefix $(NATIVE)/,*.h */*.[chS] Makefile))
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable '.[mpich,dev]'
	@# pip would compile on one CPU, and the dependencies' own tests too.
	$(BIN)/python -m compileall -q -j0 -x /tests/ $(VENV)/lib
	touch $@
