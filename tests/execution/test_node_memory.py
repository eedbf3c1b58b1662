"""`node_memory` of real processes, and of samples written by hand."""

import signal
import subprocess

import pytest

from hpctune.execution import out_of_memory
from hpctune.execution.node_memory import memory_metrics
from hpctune.execution.processes import memory
from hpctune.execution.trial import Outcome

from support import mpi_flavour

MIB = 2**20
# hold HOW MIB PROCESSES [SECONDS]. The processes wait for each other before they sleep.
HOLD = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words) {
    char how = *words[1];
    size_t size = (size_t)atoi(words[2]) << 20;
    int processes = atoi(words[3]), own = 0, gate[2];
    int kind = (how == 's' || how == 'p' ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS;
    char *held = mmap(0, size, PROT_READ | PROT_WRITE, kind, -1, 0);
    if (how == 'i') memset(held, 1, size);
    if (pipe(gate)) return 1;
    while (own + 1 < processes && !fork()) own++;
    if (how == 'p') memset(held + own * (size / processes), 1, size / processes);
    else if (how != 'i') memset(held, 1, size);
    if (how == 'b') return munmap(held, size);
    close(gate[1]);
    if (read(gate[0], &how, 1)) return 1;
    sleep(count > 4 ? atoi(words[4]) : 1);
    wait(0);
}
"""
CASES = {
    "own 40 3": 120,
    "inherited 60 3": 60,
    "shared 60 3": 60,
    "parts 60 3": 60,
    "brief 60 1": 60,
}


def compile_hold(project):
    subprocess.run(["cc", project.write(HOLD, "hold.c"), "-o", project.folder / "hold"], check=True)


def test_shared_pages_count_once_and_a_brief_peak_counts(project):
    compile_hold(project)
    text = f"""
        command = "./hold {{case}}"
        knobs = {{ case = {[case.split() for case in CASES]} }}
        search = {{ repeats = 1 }}
    """
    project.explore(text, "--workers", "5")
    found = {" ".join(o["knobs"]["case"]): o["metrics"] for o in project.observations()}
    for case, expected in CASES.items():
        assert found[case]["node_memory"] / MIB == pytest.approx(expected, rel=0.1), case
    assert found["own 40 3"]["max_rss"] < found["brief 60 1"]["max_rss"]  # which would mislead


def test_a_launchs_tasks_count_together_and_launches_in_turn_do_not(project):
    launcher, _ = mpi_flavour("mpich")
    compile_hold(project)
    text = f"""
        command = "{{launch}} ./hold own 30 1 && {{launch}} ./hold own 40 1"
        shell = true
        knobs = {{ n = [2] }}
        trial = {{ tasks = "n", launcher = "{" ".join(launcher)} -n {{tasks}}" }}
        search = {{ repeats = 1 }}
    """
    project.explore(text)
    assert project.observations()[0]["metrics"]["node_memory"] / MIB == pytest.approx(80, rel=0.1)


def test_a_page_that_a_second_task_maps_later_counts_once():
    first = [(0, 0, 100, 100), (2, 0, 100, 50), (3, 0, 0, 0)]
    second = [(1, 0, 100, 50), (2.5, 0, 100, 50), (3.5, 0, 100, 100), (4, 0, 0, 0)]
    assert memory_metrics([("n1", first), ("n1", second)])["node_memory"] == 100 * 1024


@pytest.mark.parametrize("tasks", [2, 128])
@pytest.mark.parametrize(("kibibytes_a_second", "grows"), [(400, False), (4000, True)])
def test_buffers_that_fill_in_each_task_are_not_growth(tasks, kibibytes_a_second, grows):
    samples = [(at / 10, 16_000 + kibibytes_a_second * at // 10, 0, -1) for at in range(60)]
    growth = memory_metrics([("n1", samples)] * tasks)["memory_growth"]
    assert growth == pytest.approx(grows * tasks * kibibytes_a_second * 1024, rel=0.06)


def test_a_fast_leak_shows_in_a_brief_trial():
    samples = [(at / 100, 16_000 + 200 * at, 0, -1) for at in range(21)]
    assert memory_metrics([("n1", samples)])["memory_growth"] > 1e7


def test_a_long_run_keeps_few_samples_and_its_peak():
    sampler = memory.Sampler(0)
    for second in range(20_000):
        sampler._keep((second, 900 if second == 777 else 5, 0, 0))
    assert len(sampler.series()[1]) < 300
    assert memory_metrics([sampler.series()])["node_memory"] == 900 * 1024


@pytest.mark.parametrize(
    ("stderr", "status", "kills", "at_least"),
    [
        (b"error: StepId=1.0 exceeded memory limit (300 > 200), being killed", 137, 0, 200),
        (b"error: Detected 1 oom_kill event in StepId=7.0.", 1, 0, 500),
        (b"error: Detected 2 oom-kill event(s) in step 7.0 cgroup.", 1, 0, 500),
        (b"", 128 + signal.SIGKILL, 1, 500),
        (b"", 128 + signal.SIGKILL, 0, None),
        (b"", 1, 1, None),  # another job's process was killed
    ],
)
def test_a_kill_for_memory_is_told_from_other_failures(
    monkeypatch, stderr, status, kills, at_least
):
    monkeypatch.setattr(out_of_memory, "kills_on_node", lambda: kills)
    failed = Outcome(status="failed", exit_status=status, reason="it died")
    outcome = out_of_memory.noting_memory(failed, stderr, 500, kills_before=0)
    assert outcome.at_least.get("node_memory") == at_least
    assert outcome.reason.startswith("ran out of memory") == bool(at_least)
