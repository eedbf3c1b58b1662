"""How running programs react to load. The tests wait for each change, and time nothing."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support import require, wait_until
from threads.tools import COMPILERS, CPUS, ON_TWO_CPUS, busy, run, said, trace_in, tuned


class Spinner:
    """Follows the reports of programs/spin.c."""

    def __init__(self, process):
        self.process = process

    def report(self):
        sleeps, waits, team = map(int, self.process.stdout.readline().split())
        # The watcher itself sleeps five times in each report.
        return ("sleep" if sleeps > 8 + waits / 4 else "spin"), team

    def comes_to(self, waiting=None, team=None):
        def fits():
            seen = self.report()
            return waiting in (None, seen[0]) and team in (None, seen[1])

        wait_until(lambda: fits() and fits(), 30)

    def stays(self, waiting):
        assert [self.report()[0] for _ in range(7)][2:].count(waiting) >= 4


def has_lasted(waiting, seconds, folder):
    """For longer than a try would."""
    last = trace_in(folder)[-1:]
    return any(line["waiting"] == waiting and line["time"] < time.time() - seconds for line in last)


@pytest.fixture
def start(build, tmp_path):
    require(len(CPUS) == 2, "this needs two CPUs")
    started = []

    def start_spinner(env, shape="one", compiler="gcc", launcher=ON_TWO_CPUS, flags=()):
        command = [*launcher, build("spin.c", compiler, *flags), shape, tmp_path / "stop"]
        env = os.environ | {"OMP_NUM_THREADS": "2", "HPCTUNE_TRACE": str(tmp_path)} | env
        started.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
        return Spinner(started[-1])

    yield start_spinner
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("binding", ["false", "true"])
def test_waiting_changes_in_the_middle_of_a_region(start, compiler, binding, tmp_path):
    began = time.time()
    spinner = start(tuned(OMP_PROC_BIND=binding), compiler=compiler)
    spinner.comes_to("spin", 2)
    # Beside the thread that waits most, so that sleeping pays when threads are bound too.
    with busy(CPUS[1:]):
        wait_until(lambda: has_lasted("sleep", 0.7, tmp_path), 30)
        spinner.comes_to("sleep", 2)
    spinner.comes_to("spin", 2)

    lines = trace_in(tmp_path)
    assert "spin sleep spin" in " ".join(line["waiting"] for line in lines)
    assert {(line["host"], line["pid"], line["threads"]) for line in lines} == {
        (socket.gethostname(), spinner.process.pid, 2)
    }
    assert len({line["region"] for line in lines}) == 1
    assert began < lines[0]["time"] <= lines[-1]["time"] < time.time()


def test_waiting_adapts_without_a_trace_too(start):
    spinner = start(tuned(HPCTUNE_TRACE=""), "many")
    with busy(CPUS[:1]):
        spinner.comes_to("sleep", 2)
    spinner.comes_to("spin", 2)


def test_waiting_adapts_where_no_watcher_fits(start, tmp_path):
    (tmp_path / "large.c").write_text("_Thread_local char large[1 << 20];")
    limited = [*ON_TWO_CPUS, "sh", "-c", 'ulimit -v 4000000; exec "$@"', "sh"]
    spinner = start(tuned(), "many", launcher=limited, flags=[tmp_path / "large.c"])
    with busy(CPUS[:1]):
        spinner.comes_to("sleep", 2)
    spinner.comes_to("spin", 2)
    assert len(list(Path(f"/proc/{spinner.process.pid}/task").iterdir())) == 2


@pytest.mark.parametrize(
    ("compiler", "variable", "value"),
    [
        ("gcc", "OMP_WAIT_POLICY", "active"),
        ("gcc", "GOMP_SPINCOUNT", "300000"),
        ("clang", "KMP_BLOCKTIME", "200"),
    ],
)
def test_a_wait_policy_that_the_user_set_stays(start, compiler, variable, value, tmp_path):
    # Two threads on one CPU would use up a spin count at every wait, on some processors.
    apart = tuned(OMP_PROC_BIND="true", **{variable: value})
    with busy(CPUS[:1]):
        start(apart, compiler=compiler).stays("spin")
    assert {line["waiting"] for line in trace_in(tmp_path)} == {"fixed"}


def test_llvm_yields_to_its_own_surplus_threads_but_not_to_neighbours(start, tmp_path):
    spinner = start(tuned(OMP_NUM_THREADS=4), compiler="clang")
    # Beyond the first try, if there were one.
    assert [spinner.report()[0] for _ in range(40)].count("spin") > 30
    assert "sleep" not in {line["waiting"] for line in trace_in(tmp_path)}
    with busy():
        spinner.comes_to("sleep", 4)
    spinner.comes_to("spin", 4)


def test_a_process_with_both_runtimes_keeps_sleeping(build, tmp_path):
    libraries = [build("plugin.c", compiler, "-shared", "-fPIC") for compiler in ("gcc", "clang")]
    command = [*ON_TWO_CPUS, build("alternating.c", openmp=False), *libraries]
    env = os.environ | tuned(HPCTUNE_TRACE=tmp_path, OMP_NUM_THREADS=2)
    with busy(CPUS[:1]), subprocess.Popen(command, env=env) as job:
        try:
            wait_until(lambda: has_lasted("sleep", 1.5, tmp_path), 30)
        finally:
            job.kill()


def test_neighbours_on_other_cpus_are_not_counted(start, tmp_path):
    # Two CPUs leave no room for a team and a neighbour apart, so the team shares one.
    def workload_with(cpu):
        with busy([cpu]):
            alone = ["taskset", "-c", str(CPUS[0])]
            spinner = start(tuned("check-changing", resize=True), "many", launcher=alone)
            for _ in range(6):
                spinner.report()
            spinner.process.kill()
        seen = [
            line["environment"]
            for line in trace_in(tmp_path)
            if "environment" in line and line["pid"] == spinner.process.pid
        ]
        assert {environment["processors"] for environment in seen} == {1}
        return [e["workload_threads"] for e in seen if "workload_threads" in e], seen[-1]

    apart, _ = workload_with(CPUS[1])
    together, features = workload_with(CPUS[0])
    assert min(apart) < 0.3 < 0.5 < max(together)
    assert features["run_queue"] > features["workload_threads"]
    assert all(features[name] > 0 for name in ("load_1", "load_5", "cached_memory", "free_pages"))


@pytest.fixture
def quota_of_one_cpu():
    name = f"hpctune-test-{os.getpid()}"
    for folder, file, text in (
        (Path("/sys/fs/cgroup/cpu", name), "cpu.cfs_quota_us", "100000"),
        (Path("/sys/fs/cgroup", name), "cpu.max", "100000 100000"),
    ):
        with suppress(OSError):
            folder.mkdir()
            if (folder / file).exists():
                (folder / file).write_text(text)
                break
            folder.rmdir()
    else:
        pytest.skip("no cgroup with a CPU quota can be made here")
    yield [*ON_TWO_CPUS, "sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"', folder]
    folder.rmdir()


def test_a_quota_is_not_spent_on_spinning(quota_of_one_cpu, start, tmp_path):
    spinner = start(tuned(), launcher=quota_of_one_cpu)
    spinner.comes_to("sleep", 2)
    spinner.stays("sleep")
    assert trace_in(tmp_path)[-1]["environment"]["processors"] == 1


@pytest.mark.parametrize("compiler", COMPILERS)
def test_auto_shrinks_permitted_teams_while_there_is_load(start, compiler):
    spinner = start(tuned(resize=True), "many", compiler)
    spinner.comes_to("spin", 2)
    with busy():
        wait_until(lambda: spinner.report()[1] == 1, 30)
    spinner.comes_to("spin", 2)


def test_waiting_is_tried_where_nesting_keeps_a_team_from_shrinking(start, tmp_path):
    with busy(CPUS[:1]):
        start(tuned(resize=True, OMP_MAX_ACTIVE_LEVELS=2), "many")
        wait_until(lambda: [line["waiting"] for line in trace_in(tmp_path)].count("spin") > 1, 30)


@pytest.mark.parametrize("resize", [False, True])
def test_the_default_comes_back_beside_a_neighbour_of_low_priority(build, resize, tmp_path):
    """That neighbour takes each CPU that the job gives up, so the load never goes."""
    require(may_move(), "threads cannot part under a seccomp filter")
    env = os.environ | tuned(resize=resize, HPCTUNE_TRACE=tmp_path, OMP_NUM_THREADS=2)

    def has_the_default():
        return has_lasted("spin", 1.5, tmp_path) and trace_in(tmp_path)[-1]["threads"] == 2

    command = [*ON_TWO_CPUS, build("balanced.c")]
    with busy(CPUS[:1], niceness=10), subprocess.Popen(command, env=env) as job:
        try:
            with busy():
                wait_until(lambda: has_lasted("sleep", 0.05, tmp_path), 30)
            wait_until(has_the_default, 30)
        finally:
            job.kill()


def test_loadbalance_shares_the_node_and_survives_a_death(start):
    first = start(tuned("loadbalance", resize=True), "many")
    first.comes_to(team=2)
    second = start(tuned("loadbalance", resize=True), "many", "clang")
    first.comes_to(team=1)
    second.comes_to(team=1)
    first.process.kill()
    second.comes_to(team=2)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("linking", ["-Wl,-z,lazy", "-Wl,-z,relro,-z,now"])
def test_sleeping_that_slows_a_pipeline_is_taken_back(build, compiler, linking, tmp_path):
    program, stop = build("pipeline.c", compiler, linking), tmp_path / "stop"
    expected = run([program, program])

    def has_taken_it_back():
        has_slept = any(line["waiting"] == "sleep" for line in trace_in(tmp_path))
        return has_slept and has_lasted("spin", 1.5, tmp_path)

    env = os.environ | tuned(HPCTUNE_TRACE=tmp_path, HPCTUNE_SUMMARY=1)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with busy(CPUS[:1]), subprocess.Popen([*ON_TWO_CPUS, program, stop], env=env, **pipes) as job:
        try:
            wait_until(has_taken_it_back, 30)
        finally:
            stop.touch()
        answers, summary = job.communicate()
    assert set(answers.splitlines()) == {expected.strip()}
    assert job.returncode == 0
    assert "since sleeping was not clearly faster" in summary
    if compiler == "gcc":  # clang's threads keep spinning also if they have never shared a CPU
        assert ("to keep threads apart" in summary) == may_move()


def may_move():
    return "Seccomp:\t0" in Path("/proc/self/status").read_text()


def moves_threads(program, **variables):
    with busy(CPUS[:1]):
        summary = said([*ON_TWO_CPUS, *program], tuned(**variables))
    assert "had waiting set to sleep" in summary
    return "to keep threads apart" in summary


@pytest.mark.parametrize("compiler", COMPILERS)
def test_threads_part_in_regions_with_no_barrier_inside(build, compiler):
    assert moves_threads([build("sharing.c", compiler)]) == may_move()


@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "false"}, {"KMP_AFFINITY": "none"}])
def test_no_thread_moves_if_the_user_has_set_the_placement(build, setting):
    assert not moves_threads([build("sharing.c", "clang")], **setting)


def test_no_thread_moves_under_a_seccomp_filter(build):
    assert not moves_threads([build("sharing.c"), "filtered"])
