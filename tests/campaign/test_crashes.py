import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from hpctune.knowledge.history import load_history
from hpctune.knowledge.storage.points_file import read_points
from hpctune.knowledge.storage.records_file import read_records

from support import Project, bowl, is_alive, mpi_flavour, require, wait_until

# Each trial notes its supervisor's parent: the coordinator, or the rank that runs it.
NOTE_OWNER = "cut -d' ' -f4 /proc/$PPID/stat >> owners; "
LONG = bowl(NOTE_OWNER + "sleep 0.02;").replace("max = 4", "max = 60") + "budget = 999"


def configurations(project):
    return ["{a} {b}".format(**o.knobs) for o in load_history(project.kb).observations()]


@pytest.mark.parametrize("executor", ["local", "mpich", "openmpi"])
def test_sigkill_loses_at_most_the_trials_in_flight(project, executor):
    launcher, env = ([], {}) if executor == "local" else mpi_flavour(executor)
    options = {"launcher": launcher and [*launcher, "-n", "2"], "env": env}
    project.write(LONG)
    generator, stored = random.Random(1), []
    for round_number in range(4):
        started = len(project.lines())
        (project.folder / "owners").unlink(missing_ok=True)
        campaign = project.start("campaign", "run", "app.toml", "--workers", "2", **options)
        wait_until(lambda: len(set(project.lines("owners"))) == (2 if launcher else 1))
        time.sleep(generator.uniform(0, 0.15))
        owners = sorted({int(pid) for pid in project.lines("owners")})
        os.kill(owners[round_number % len(owners)], signal.SIGKILL)
        campaign.communicate(timeout=60)
        wait_until(lambda owners=owners: not any(map(is_alive, owners)))

        read_points(project.kb)
        before, stored = stored, configurations(project)
        assert stored[: len(before)] == before
        assert len(project.lines()) - started - (len(stored) - len(before)) <= 2
    project.explore(None, "--workers", "2", **options)
    assert sorted(configurations(project)) == sorted(set(project.lines()))
    assert len(configurations(project)) == 180
    assert project.best()["knobs"] == {"a": 3, "b": 2}


# hpctune, killed just before it does something to the draft that holds its last trial.
KILLED_WHILE_PUBLISHING = """
import os, pathlib, signal, sys
from hpctune.cli import main

def kill(event, arguments):
    if event == os.environ["EVENT"] and str(arguments[0]).endswith(".draft"):
        if len(pathlib.Path("calls.log").read_text().splitlines()) == 15:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
main()
"""


@pytest.mark.parametrize(("event", "is_replaced"), [("os.rename", False), ("os.remove", True)])
def test_sigkill_while_publishing_leaves_the_old_file_or_the_new(project, event, is_replaced):
    project.explore(bowl())
    project.edit("max = 4", "max = 5")
    killed = Project(project.folder, (sys.executable, "-c", KILLED_WHILE_PUBLISHING))
    killed.explore(status=-signal.SIGKILL, env={"EVENT": event})

    assert len(list(project.folder.glob(".app.h5.*.draft"))) == (0 if is_replaced else 1)
    assert len(read_points(project.kb)) in ([15] if is_replaced else [12, 13, 14])
    project.explore()
    assert not list(project.folder.glob(".app.h5.*"))
    assert len(read_points(project.kb)) == len(project.observations()) == len(project.lines()) == 15


HANGS_AT_THE_SIXTH = (
    "[ $(wc -l < calls.log) != 6 ] || "
    "{ trap 'exit 0' TERM; setsid sleep 300 & echo $! > pid; wait; };"
)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_trial_which_runs_again(project, number):
    project.write(bowl(HANGS_AT_THE_SIXTH + " : {trial_dir};"))
    campaign = project.start("campaign", "run", "app.toml", start_new_session=True)
    (sleeper,) = wait_until(lambda: project.lines("pid"))
    os.killpg(campaign.pid, number)
    _, errors = campaign.communicate(timeout=60)
    wait_until(lambda: not is_alive(sleeper))
    assert "Traceback" not in errors
    if number != signal.SIGKILL:
        assert campaign.returncode == 128 + number
        assert len(read_points(project.kb)) == 5
    warnings = project("best", "app.h5", status=None).stderr
    assert ("journal has newer results" in warnings) == (number == signal.SIGKILL)
    assert project.json("campaign", "status", "app.h5")["state"] == "interrupted"
    project.explore()
    assert [o["status"] for o in project.observations()] == ["ok"] * 12
    assert not list((project.folder / "app.h5.work/trials").iterdir())


BIG = bowl().replace("max = 4", "max = 200") + "budget = 999"


def check_nothing_was_lost(project, message):
    stored = configurations(project)
    assert "cannot write the knowledge base" in message
    assert 0 < len(project.lines()) - 1 <= len(stored)
    assert stored == project.lines()[: len(stored)]
    read_records(project.kb)


def test_a_file_size_limit_is_a_clear_error_and_loses_nothing(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    message = project.explore(BIG, status=1, preexec_fn=limit).stderr
    assert "File too large" in message
    check_nothing_was_lost(project, message)
    project.explore()
    assert len(set(configurations(project))) == len(configurations(project)) == 600


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", disk]
    is_mounted = shutil.which("mount") and not subprocess.run(mount, capture_output=True).returncode
    require(is_mounted, "mounting a tmpfs needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_a_clear_error_and_loses_nothing(project, small_disk):
    project.kb = small_disk / "app.h5"
    message = project.explore(BIG, "--kb", project.kb, status=1).stderr
    assert "No space left on device" in message
    check_nothing_was_lost(project, message)
    subprocess.run(["mount", "-o", "remount,size=9m", small_disk], check=True)
    project.explore(None, "--kb", project.kb)
    assert len(set(configurations(project))) == len(configurations(project)) == 600


def test_a_trial_without_room_for_its_output_is_no_failure_of_its_configuration(
    project, small_disk
):
    result = project.explore(bowl("seq 100000 &&"), status=1, env={"TMPDIR": str(small_disk)})
    assert "no space left" in result.stderr
    assert project.observations() == []
