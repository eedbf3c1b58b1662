"""Whatever becomes of hpctune's Python, the command runs once, and keeps its status."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpctune.cli import hpctune
from hpctune.errors import BadInput
from hpctune.guard.handover import GUARD
from hpctune.spec.trial.placeholders import Template

from support import HPCTUNE, ROOT, wait_until

TUNING = ("--kb", "app.h5", "--default", "x=0")
RUN = ("run", *TUNING, "--", "./witness", "{x}")
LEARN = ("run", "--learn", "app.toml", "--kb", "new.h5")
NO_PYTHON = (GUARD, "--python", "/nowhere/python", "script", "--")


def sabotage(target, action=signal.SIGSEGV):
    return {"LD_PRELOAD": "./saboteur", "SABOTAGED": target, "SABOTAGE": str(action)}


def one_warning(done):
    (line,) = done.stderr.splitlines()
    assert line.startswith("hpctune: warning: ") and line.endswith("; running untuned")
    return line


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (signal.SIGSEGV, "signal 11 (Segmentation fault): some library: this is the end"),
        (signal.SIGKILL, "signal 9"),
        (signal.SIGINT, "KeyboardInterrupt"),  # as from OpenBLAS, when it gets no thread
        ("exit", "exited with status 0"),
        ("hang", "did not finish in 2 s"),
    ],
)
def test_a_crash_costs_one_warning(known, action, cause):
    env = sabotage("/numpy/", action) | ({"HPCTUNE_TIMEOUT": "2"} if action == "hang" else {})
    done = known(*RUN, env=env, status=7)
    assert done.stdout == "ran 0\n"
    assert cause in one_warning(done)


def test_every_entry_point_survives(known):
    env = sabotage("/numpy/")
    sbatch = (
        '#!/bin/sh\n[ "$1" = --help ] && exec echo " -N, --nodes="\necho submitted "$@"; exit 3'
    )
    known.write(sbatch, "sbatch", executable=True)
    known.write("#!/bin/sh", "job.sh")
    env["PATH"] = f"{known.folder}:{os.environ['PATH']}"
    for words, status, output in [
        (("env", *TUNING), 0, ""),
        (("render", "deck", *TUNING), 0, "x is 0, {x} ${x}\n"),
        (("sbatch", *TUNING, "--", "-N2", "job.sh"), 3, "submitted -N2 job.sh\n"),
        ((*LEARN, "--", "./witness", "{x}"), 7, "ran 1\n"),
        (LEARN, 0, "cost 1\n"),
    ]:
        done = known(*words, env=env, status=status)
        assert done.stdout == output
        one_warning(done)
    known.hpctune = (sys.executable, "-m", "hpctune")
    assert known(*RUN, env=env, status=7).stdout == "ran 0\n"


def test_render_waits_for_a_template_from_a_slow_pipe(known):
    line = f'(sleep 2; echo {{x}}) | HPCTUNE_TIMEOUT=1 "{HPCTUNE}" render --default x=0 /dev/stdin'
    assert subprocess.check_output(line, shell=True, cwd=known.folder, text=True) == "0\n"


def test_the_exceptions_still_end_the_job(known):
    env = sabotage("/click/")
    done = known("run", "--strict", "./witness", env=env, status=1)
    assert (done.stdout, "(--strict)" in done.stderr) == ("", True)
    done = known("run", "./witness", "{x}", env=env, status=2)
    assert "signal 11" in done.stderr and "{x} has no value" in done.stderr


def test_untuned_values_are_quoted_and_split_as_tuned_ones_are(known):
    options = ("--default", 'flags=["a", "b c"]', "--input", "name=$(touch x)")
    script = 'printf "[%s]" {name} "$@"'
    done = known("run", *options, "sh", "-c", script, "sh", "{flags}", env=sabotage("/numpy/"))
    assert done.stdout == "[$(touch x)][a][b c]"
    known.hpctune = NO_PYTHON
    assert known("run", *options, "sh", "-c", script, status=2).stdout == ""
    assert not (known.folder / "x").exists()


def test_without_any_python(known):
    known.hpctune = NO_PYTHON
    done = known(*RUN, "{{x}}", status=7)
    assert done.stdout == "ran 0 {x}\n"
    assert "cannot start /nowhere/python" in one_warning(done)
    assert known("render", *TUNING, "deck").stdout == "x is 0, {x} ${x}\n"
    assert known("env", *TUNING).stdout == ""


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["{", "}", "{{", "$", "a", "b1", "1", " ", "{a}"])).map("".join))
def test_the_guard_fills_placeholders_as_python_does(text):
    template = Template(text)
    values = {name: f"<{name}>" for name in template.names}
    inputs = [f"--input={name}={value}" for name, value in values.items()]
    words = [*NO_PYTHON, "run", *inputs, "--", "printf", "%s", text]
    assert subprocess.run(words, capture_output=True, text=True).stdout == template.fill(values)


@settings(max_examples=150)
@given(
    st.from_regex(r"[<>]?\+?0?[0-9]{0,2}(\.[0-9]{0,2})?[dfeEgGsx]?", fullmatch=True),
    st.sampled_from(["64", "-3", "0", "0.25", "-1.5e-07", "2.0", "cg"]),
)
def test_the_guard_fills_formats_as_python_does(form, value):
    text = f"{{a:{form}}} {{{{a:{form}}}}} {{b:{form}}}"
    try:
        expected = Template(text).fill({"a": value})
    except BadInput:
        expected = ""
    words = [*NO_PYTHON, "run", f"--default=a={value}", "--", "printf", "%s", text]
    assert subprocess.run(words, capture_output=True, text=True).stdout == expected


def test_the_guard_knows_which_options_take_no_value():
    flags = {"--help", "-h"}
    for name in ("run", "env", "render", "sbatch", "tune"):
        parameters = hpctune.get_command(click.Context(hpctune), name).params
        flags |= {option for p in parameters if getattr(p, "is_flag", 0) for option in p.opts}
    source = (ROOT / "hpctune/guard/native/arguments.c").read_text()
    assert (
        set(re.findall(r'"(.+?)"', re.search(r"FLAGS\[\] = \{(.*?)\}", source, re.S)[1])) == flags
    )


def test_the_command_outlives_the_worker_and_loses_no_output(known):
    script = "echo cost {x}; read line; seq 100000; echo said >&2; exit 7"
    process = known.start(*LEARN, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "cost 1\n"
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    os.kill(worker := int(children.read_text().split()[0]), signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{worker}").exists())
    stdout, stderr = process.communicate("go\n", timeout=60)
    assert (process.returncode, stdout.split()) == (7, [str(n + 1) for n in range(100_000)])
    assert (stderr.count("warning"), stderr.endswith("said\n")) == (1, True)


def test_a_crash_after_the_command_leaves_its_status(known):
    env = sabotage("/learner.")
    done = known(*LEARN, "--", "./witness", "{x}", env=env, status=7)
    assert (done.stdout, done.stderr.count("warning")) == ("ran 1\n", 1)


def test_a_campaign_file_that_cannot_be_read_does_not_stop_a_command_of_ones_own(known):
    done = known("run", "--learn", "gone.toml", *RUN[1:], status=7)
    assert done.stdout == "ran 0\n"
    assert "gone.toml" in one_warning(done)


BUILT = """
    shell = true
    build = "%s cp witness {build_dir}/p{x}"
    command = "{build_dir}/p{x} {x}"
    baseline = { x = 1 }
    knobs.x = [1, 2]
"""
OVER_QUOTA = "[[ {build_dir} = *.work/* ]] && echo 'cp: Disk quota exceeded' && exit 1;"


@pytest.mark.parametrize("trouble", ["a file in the way", "the build's own error"])
def test_a_run_builds_elsewhere_if_the_shared_folder_fails_it(known, trouble):
    if trouble == "a file in the way":
        known.write("", "new.h5.work/builds")
    known.write(BUILT % (OVER_QUOTA * (trouble != "a file in the way")))
    done = known(*LEARN, status=7)
    assert (done.stdout, done.stderr.count("warning")) == ("ran 1\n", 1)
    assert "uses its own folders" in done.stderr
    known.kb = known.folder / "new.h5"
    assert [o["exit_status"] for o in known.observations()] == [7]


def test_the_installed_command_is_the_guard():
    assert Path(HPCTUNE).read_bytes().startswith(Path(GUARD).read_bytes())
