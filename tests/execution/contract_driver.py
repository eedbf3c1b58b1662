"""Runs one scenario of the executor contract, alone, as each MPI rank, or in a Slurm job."""

import os
import resource
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from hpctune.errors import HpctuneError
from hpctune.execution.executors import ranks
from hpctune.execution.executors.local import LocalPool
from hpctune.execution.executors.slurm_steps import StepPool
from hpctune.execution.executors.world import abort_at_exit, join_world, launched_ranks
from hpctune.execution.source_watch import SourceWatch
from hpctune.execution.trial import Assignment, Trial
from hpctune.machine import host_name, inherited_environment, node_type
from hpctune.slurm.resources import job_nodes
from hpctune.spec.campaign import load_campaign

from support import is_alive, process_fields, wait_until

IN_SLURM = "SLURM_JOB_ID" in os.environ
HOSTS = ["n1", "n2"] if IN_SLURM else [host_name()] * 3
WORKERS = len(HOSTS)
CAMPAIGN = """
command = "eval {script}"
shell = true
[knobs]
script = ["true"]
[metrics]
value = 'value (\\S+)'
[trial]
timeout = %s
%s
"""
SCENARIOS = {}


def scenario(timeout=50, more=""):
    def register(function):
        SCENARIOS[function.__name__] = function, CAMPAIGN % (timeout, more)

    return register


def start(executor, worker, script):
    executor.start(worker, Trial({"script": script}, {}))


def finish(executor):
    finished = executor.wait(50)
    assert finished
    return finished


def on_all(executor, script):
    for worker in range(WORKERS):
        start(executor, worker, script.replace("WORKER", str(worker)))
    outcomes = dict(finish(executor) for _ in range(WORKERS))
    return [outcomes[worker] for worker in range(WORKERS)]


def noted_pids():
    return Path("pids").read_text().split() if Path("pids").exists() else []


@scenario()
def every_worker_runs_trials_at_the_same_time(executor):
    assert [(w.host, w.node_type) for w in executor.workers] == [(h, node_type()) for h in HOSTS]
    meet = f"touch hereWORKER; until [ $(ls here* | wc -l) = {WORKERS} ]; do sleep 0.01; done"
    outcomes = on_all(executor, meet + "; echo value WORKER")
    assert [(o.status, o.metrics["value"]) for o in outcomes] == [("ok", n) for n in range(WORKERS)]
    assert executor.wait(0.05) is None


@scenario()
def a_slow_trial_holds_up_no_other_worker(executor):
    start(executor, 0, "until [ -e go ]; do sleep 0.01; done; echo value -1")
    for number in range(20):
        start(executor, other := 1 + number % (WORKERS - 1), f"echo value {number}")
        worker, outcome = finish(executor)
        assert (worker, outcome.metrics["value"]) == (other, number)
    Path("go").touch()
    assert finish(executor)[0] == 0


@scenario()
def a_failure_keeps_its_status_and_the_end_of_its_log(executor):
    for outcome in on_all(executor, "seq 100000; echo it broke >&2; exit 7"):
        assert (outcome.status, outcome.exit_status) == ("failed", 7)
        assert outcome.log.endswith("99999\n100000\nit broke")
        assert len(outcome.log) < 5000
    assert {(o.status, o.exit_status) for o in on_all(executor, "kill -SEGV $$")} == {
        ("failed", 139)
    }
    assert {(o.status, o.log) for o in on_all(executor, "echo nothing")} == {("invalid", "nothing")}


STUBBORN_TREE = """
trap '' TERM; echo $$ >> pids
(setsid sleep 300 & echo $! >> pids)
sleep 300 & echo $! >> pids; wait
"""


@scenario(timeout=1)
def a_timeout_ends_the_whole_process_tree(executor):
    assert {outcome.status for outcome in on_all(executor, STUBBORN_TREE)} == {"timeout"}
    assert [is_alive(pid) for pid in noted_pids()] == [False] * 3 * WORKERS
    assert {outcome.status for outcome in on_all(executor, "echo value 1")} == {"ok"}


@scenario()
def a_cutoff_prunes_a_running_trial_and_no_later_one(executor):
    for worker in range(WORKERS):
        start(executor, worker, "echo $$ >> pids; sleep 300")
    wait_until(lambda: not executor.wait(0.01) and len(noted_pids()) == WORKERS)
    for worker in reversed(range(WORKERS)):
        executor.cut(worker, 0.2)
        number, outcome = finish(executor)
        assert (number, outcome.status, outcome.metrics["time"] >= 0.2) == (worker, "pruned", True)
    assert not any(map(is_alive, noted_pids()))
    assert {outcome.status for outcome in on_all(executor, "sleep 0.4; echo value 1")} == {"ok"}


@scenario(more='prepare = "sleep 0.3"')
def a_cutoff_spares_what_is_not_timed(executor):
    start(executor, WORKERS - 1, "sleep 300")
    executor.cut(WORKERS - 1, 0.1)
    outcome = finish(executor)[1]
    assert (outcome.status, outcome.kept_trial_dir) == ("pruned", False)


@scenario()
def a_finished_trial_leaves_no_daemon(executor):
    outcomes = on_all(executor, "setsid sleep 300 & echo $! >> pids; echo value 1")
    assert {outcome.status for outcome in outcomes} == {"ok"}
    assert [is_alive(pid) for pid in noted_pids()] == [False] * WORKERS


@scenario()
def closing_ends_running_trials(executor):
    for worker in range(WORKERS):
        start(executor, worker, STUBBORN_TREE)
    wait_until(lambda: not executor.wait(0.01) and len(noted_pids()) == 3 * WORKERS)
    executor.close()
    wait_until(lambda: not any(map(is_alive, noted_pids())))


@scenario()
def memory_and_cpu_time_are_the_trials_own(executor):
    for outcome in on_all(executor, "sleep 0.3; echo value 1"):
        assert outcome.metrics["max_rss"] < 20e6
        assert outcome.metrics["time"] >= 0.3 > outcome.metrics["cpu_time"]
    work = "import time; x = b'x' * 10**8\nwhile time.process_time() < 0.3: pass"
    for outcome in on_all(executor, f'{sys.executable} -c "{work}"; echo value 1'):
        assert 100e6 < outcome.metrics["max_rss"] < 150e6
        assert outcome.metrics["cpu_time"] >= 0.29
        assert 100e6 < outcome.metrics["node_memory"] < 130e6


@scenario()
def waiting_burns_no_core(executor):
    """Against CPU time, not the clock: a spinning process would use all of a second."""
    owners = {
        int(o.metrics["value"])
        for o in on_all(executor, "echo value $(cut -d' ' -f4 /proc/$PPID/stat)")
    }

    def cpu_seconds():
        return [sum(map(int, process_fields(pid)[11:13])) / 100 for pid in owners]

    before = cpu_seconds()
    start(executor, 1, "sleep 2; echo value 1")
    finish(executor)
    assert max(after - at for after, at in zip(cpu_seconds(), before, strict=True)) < 0.4


@scenario()
def waiting_ends_although_a_signal_outlasts_the_timeout(executor):
    signal.signal(signal.SIGALRM, lambda *_: time.sleep(0.006))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.0107)
    results = [executor.wait(0.001) for _ in range(300)]
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert results == [None] * 300


@scenario()
def trials_get_the_whole_machine_and_are_no_ranks(executor):
    cpus = int(sys.argv[2])
    assert [o.metrics["value"] for o in on_all(executor, "echo value $(nproc)")] == [cpus] * WORKERS
    of_jobs = "BOOTSTRAP|LAUNCHER_EXTRA_ARGS|plm_slurm_args"  # Slurm sets those in every job
    of_ranks = "^(PMI_|PMIX_|OMPI_COMM|OMPI_MCA|HYDRA_)"
    leaks = f"echo value $(env | grep -vE '{of_jobs}' | grep -cE '{of_ranks}')"
    assert [o.metrics["value"] for o in on_all(executor, leaks)] == [0] * WORKERS


@scenario(more='prepare = "true"')
def a_workers_own_trouble_is_an_error_and_no_outcome(executor):
    Path("trials").write_text("in the way")
    start(executor, WORKERS - 1, "echo value 1")
    with pytest.raises(HpctuneError, match="cannot run a trial on"):
        finish(executor)


def main():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    check, campaign = SCENARIOS[sys.argv[1]]
    comm = join_world(launched_ranks()) if launched_ranks() > 1 else None
    if comm and comm.rank > 0:
        assert ranks.serve(comm, lambda: False)
        return
    Path("app.toml").write_text(campaign)
    here = Path.cwd()
    work = Assignment(
        load_campaign(here / "app.toml").recipe,
        "r",
        here / "builds",
        here / "trials",
        SourceWatch({}),
    )
    if not comm:
        env = inherited_environment()
        pool = StepPool(work, env, job_nodes()) if IN_SLURM else LocalPool(work, WORKERS, env)
        with closing(pool):
            check(pool)
    else:
        coordinator = ranks.Coordinator(comm)
        try:
            coordinator.assign(work, WORKERS)
            check(coordinator)
        finally:
            if not coordinator.dismiss():
                abort_at_exit()
    print("kept the contract")


if __name__ == "__main__":
    main()
