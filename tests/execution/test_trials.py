import json
import os
import signal
import time
from pathlib import Path

import pytest

from support import NASTY, wait_until

ONCE = "\n[search]\nrepeats = 1\n"


def snapshot(folder):
    files = (
        p for p in folder.rglob("*") if p.is_file() and "app.h5" not in str(p.relative_to(folder))
    )
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_parallel_trials_each_get_their_own_deck(project):
    project.write("size = {size} on {mesh}\n", "deck.in")
    project.write("my own deck\n", "deck")
    project.write("100\n", "mesh/points")
    project.write("shared\n", "tables.dat")
    (project.folder / "mesh/tables").symlink_to("../tables.dat")
    solver = """
        #!/bin/sh
        touch "$1/$HPCTUNE_KNOB_size"
        until [ "$(ls "$1" | wc -l)" -ge 4 ]; do sleep 0.01; done
        echo "result $(($(cut -d' ' -f3 deck) + $(cat mesh/points) + $(cat prepared)))" > out.log
        echo scribble | tee deck mesh/points mesh/tables
    """
    project.write(solver, "solver", executable=True)
    meeting = project.folder.parent / "meeting"
    meeting.mkdir()
    project.write(rf"""
        command = "./solver {meeting}"
        [knobs]
        size = {{ min = 1, max = 8 }}
        [[inputs]]
        mesh = "cube"
        [metrics]
        result = {{ regex = 'result (\d+)', file = "out.log" }}
        [trial]
        timeout = 30
        copy = ["mesh/"]
        templates = {{ deck = "deck.in" }}
        prepare = "sh -c 'grep -q cube deck && echo 1000 > prepared'"
        [search]
        repeats = 1
    """)
    before = snapshot(project.folder)
    project.explore(None, "--workers", "4")
    results = {o["knobs"]["size"]: o["metrics"]["result"] for o in project.observations()}
    assert results == {size: 1100 + size for size in range(1, 9)}
    assert snapshot(project.folder) == before
    assert not list((project.folder / "app.h5.work/trials").iterdir())


def test_only_a_failure_keeps_its_folder(project):
    project.write("{x}", "deck.in")
    project.explore(
        "command = \"sh -c 'echo said; exit {x}'\"\n[knobs]\nx = [0, 3]\n"
        '[trial]\ntemplates = { "in/deck" = "deck.in" }' + ONCE
    )
    (failure,) = (o for o in project.observations() if o["status"] == "failed")
    kept = Path(failure["trial_dir"])
    assert list(kept.parent.iterdir()) == [kept]
    assert ((kept / "in/deck").read_text(), (kept / "hpctune.stdout").read_text()) == (
        "3",
        "said\n",
    )


def test_a_metric_file_from_before_the_trial_is_never_read(project):
    project.write("score 0\n", "out.log")
    project.explore(r"""
        command = "[ {x} = skip ] || echo score 5 > out.log"
        shell = true
        baseline = { x = "skip" }
        [knobs]
        x = ["skip", "a", "b", "c"]
        [metrics]
        score = { regex = 'score (\d+)', file = "out.log" }
        [search]
        repeats = 1
    """)
    first, *others = project.observations()
    assert (first["status"], first["reason"]) == (
        "invalid",
        "metric score: the trial did not write out.log",
    )
    assert [o["metrics"]["score"] for o in others] == [5, 5, 5]
    assert "could all write out.log" in project.explore(None, "--workers", "2", status=2).stderr


def test_statuses_and_where_metrics_are_found(project):
    project.explore(r"""
        command = "eval {script}"
        shell = true
        [knobs]
        script = [
            "echo OK v=1 v=2; echo v=3 >&2",
            "echo v=4 OK >&2",
            "echo v=0",
            "echo OK v=nan",
            "echo OK v=0; false | true",
            "echo OK v=0; sleep 60",
        ]
        [metrics]
        v = 'v=(\S+)'
        [goal]
        minimize = "v"
        [trial]
        expect = "OK"
        timeout = 1
        [search]
        repeats = 1
    """)
    assert sorted((o["status"], o["metrics"].get("v", -1)) for o in project.observations()) == [
        ("failed", -1), ("invalid", -1), ("invalid", -1), ("ok", 2), ("ok", 4), ("timeout", -1),
    ]  # fmt: skip
    assert project.best()["metrics"]["v"]["mean"] == 2


@pytest.mark.parametrize("shell", ["false", "true"])
@pytest.mark.parametrize(
    "command",
    ['"./note {v} \\"{v}\\" \'{v}\' -{v}"', '["./note", "{v}", "{v}", "{v}", "-{v}"]'],
)
def test_a_value_arrives_unchanged_and_runs_nothing(project, command, shell):
    note = '#!/bin/sh\nprintf "%s\\n" "$@" "$V" "$S" "$HPCTUNE_KNOB_v" > calls.log'
    project.write(note, "note", executable=True)
    project.explore(
        f'command = {command}\nshell = {shell}\nsetup = "export S={{v}}"\n'
        f'[knobs]\nv = [{json.dumps(NASTY)}]\n[env]\nV = "{{v}}"' + ONCE
    )
    assert project.lines() == [NASTY, NASTY, NASTY, f"-{NASTY}", NASTY, NASTY, NASTY]
    assert not (project.folder / "x").exists()


BUILT = r"""
    setup = "echo setup >> calls.log; sleep 0.2; export PATH=\"$PWD/tools:$PATH\" OFFSET=100"
    build = "compile {level} {build_dir}"
    command = "{build_dir}/app {x}"
    [knobs]
    level = [1, 2, 3]
    x = [10, 20, 30]
    [metrics]
    sum = '(\d+)'
    [goal]
    maximize = "sum"
    [search]
    repeats = 1
"""
COMPILER = r"""
    #!/bin/sh
    echo "build $1" >> calls.log; sleep 1
    [ "$1" != 3 ] || { echo "level 3 is broken" >&2; exit 4; }
    printf '#!/bin/sh\necho $((%s + $1 + OFFSET))\n' $(($1 + OFFSET)) > "$2/app"; chmod +x "$2/app"
"""


def test_builds_are_untimed_shared_and_kept(project):
    project.write(COMPILER, "tools/compile", executable=True)
    project.explore(BUILT, "--workers", "3")
    observations = project.observations()
    for o in observations:
        if o["knobs"]["level"] == 3:
            assert (o["status"], o["exit_status"], o["log"]) == ("failed", 4, "level 3 is broken")
        else:
            assert o["metrics"]["sum"] == 200 + sum(o["knobs"].values())
            assert o["metrics"]["time"] < 1
    assert len(observations) == 9
    assert [project.lines().count(f"build {level}") for level in (1, 2)] == [1, 1]
    assert (Path(project.best()["build_dir"]) / "app").exists()

    project.edit("30]", "30, 40]")
    project.explore()
    assert project.best()["knobs"] == {"level": 2, "x": 40}
    assert project.lines().count("build 2") == 1


def test_a_build_in_the_campaigns_folder_runs_once_a_run(project):
    project.write("#!/bin/sh\n", "app.in", executable=True)
    text = 'build = "echo build >> calls.log; cp app.in app"\ncommand = "./app {x}"\nshell = true\n'
    project.explore(text + "[knobs]\nx = [1, 2]" + ONCE, "--workers", "2")
    (project.folder / "app").unlink()
    project.edit("2]", "2, 3]")
    project.explore()
    assert project.lines() == ["build"] * 2
    assert [o["status"] for o in project.observations()] == ["ok"] * 3


def test_a_failing_setup_stops_the_campaign_and_shows_no_environment(project):
    text = 'setup = "echo no such module; false"\ncommand = "true"\n[knobs]\nx = [1]'
    result = project.explore(text, status=1, env={"SECRET": "hush"})
    assert "setup exited with status 1\nno such module" in result.stderr
    assert "hush" not in result.stderr
    assert project.observations() == []


def test_paths_start_at_the_campaign_file_and_the_knowledge_base_lands_here(project):
    project.write("#!/bin/sh\npwd > calls.log", "sub/app", executable=True)
    project.write('name = "app"\ncommand = "./app"\n[knobs]\nx = [1]' + ONCE, "sub/other.toml")
    project("campaign", "run", "sub/other.toml")
    assert project.lines("sub/calls.log") == [str(project.folder / "sub")]
    assert project.kb.exists()


def test_make_gets_compiler_variables_and_builds_one_at_a_time(project):
    project.write('#include <stdio.h>\nint main(void) { printf("%d", T); }', "app.c")
    project.write('install: app\n\tsleep 0.2\n\tcp app "$(OUT)"\n', "Makefile")
    text = r"""
        build = "make -B install OUT={build_dir}"
        command = "{build_dir}/app"
        [knobs]
        t = [1, 2, 3, 4]
        threads = [1, 2]
        [env]
        CFLAGS = "-DT={t}"
        OMP_NUM_THREADS = "{threads}"
        [metrics]
        seen = '\d+'
        [search]
        repeats = 1
    """
    project.explore(text, "--workers", "4")
    observations = project.observations()
    assert [o["metrics"]["seen"] for o in observations] == [o["knobs"]["t"] for o in observations]
    assert len({o["build"] for o in observations}) == 4


def test_a_stuck_preparation_has_a_timeout_of_its_own(project):
    trial = '[trial]\nprepare = "sleep {x}"\ntimeout = 0.2\npreparation_timeout = 2'
    project.explore(f'command = "true"\n[knobs]\nx = [0.4, 300]\n{trial}' + ONCE)
    reasons = {o["knobs"]["x"]: o["reason"] for o in project.observations()}
    assert reasons == {0.4: "", 300: "prepare was still running after 2 s"}


def test_a_metric_file_must_be_each_parallel_trials_own(project):
    text = "command = \"sh -c 'echo 1 > {a}.log' {b}\"\n[knobs]\na = [1, 2]\nb = [1, 2]\n"
    text += "[metrics]\nm = { regex = '1', file = '{a}.log' }" + ONCE
    assert "could all write" in project.explore(text, "--workers", "2", status=2).stderr
    project.explore(text.replace("{a}.log", "{a}-{b}.log"), "--workers", "2")


def test_a_trial_that_slurm_reaches_first_is_no_observation(project):
    """As on scancel: SIGCONT to all, then SIGTERM, which the trial answers with status 0."""
    project.write(
        """
        command = "kill -CONT $PPID; echo $PPID > supervisor # {x}"
        shell = true
        knobs = { x = [1] }
        search = { repeats = 1 }
        """
    )
    campaign = project.start("campaign", "run", "app.toml")
    (supervisor,) = wait_until(lambda: project.lines("supervisor"))
    time.sleep(0.3)
    os.kill(int(supervisor), signal.SIGTERM)
    campaign.communicate(timeout=60)
    assert project.observations() == []
