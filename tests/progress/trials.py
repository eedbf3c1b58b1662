"""Single trials with [progress], and the programs that they run."""

import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

from hpctune.execution.runner import TrialRunner
from hpctune.execution.source_watch import SourceWatch
from hpctune.execution.trial import Assignment, Trial
from hpctune.learning.progress.pace import Pace, Printing, Stretch
from hpctune.spec.campaign import load_campaign

from support import is_alive, require

PROGRAMS = Path(__file__).with_name("programs")
STEP = r"regex = '^step (\d+)'"
_COMPILERS = {".c": "cc", ".cpp": "c++", ".f90": "gfortran"}


def compiled(source, target, *options):
    compiler = _COMPILERS[Path(source).suffix]
    require(shutil.which(compiler), f"{compiler} is not installed")
    subprocess.run([compiler, PROGRAMS / source, *options, "-o", target], check=True)
    return target


def short_pace(end=20, rate=0.0, **printing):
    """As after a study's first trial, which takes seconds."""
    known = Printing(**{"metrics_at": end} | printing)
    return Pace(stretch=Stretch(start=0, end=end, printing=known), rate=rate)


def run_trial(project, command, tables=STEP, pace=None, env=None, cut=None):
    """`tables` follow the line [progress]."""
    text = f"command = '''{command}'''\nshell = true\nknobs.k = [1]\n[progress]\n{tables}"
    recipe = load_campaign(project.write(text)).recipe
    work = project.folder / "work"
    assignment = Assignment(recipe, "0", work, work, SourceWatch({}))
    runner = TrialRunner(assignment, os.environ | (env or {}))
    with closing(runner.processes):
        if cut:
            runner.processes.cut(cut)
        return runner.run(Trial({"k": 1}, {}, pace=pace))


def none_left(project):
    pids = project.lines("pids")
    return pids and not any(map(is_alive, pids))


# A job of 3.5 hours at best, with a slow start.
LONG_JOB = rf"""
baseline = {{ ms = 20 }}
knobs.ms = [10, 20, 80]
metrics.energy = 'energy (\S+)'
goal.subject_to = ["energy == baseline.energy"]
search.repeats = 1
[progress]
{STEP}
total = 1_000_000
"""


def check_long_job(project):
    observations = project.observations()
    assert project.best()["knobs"] == {"ms": 10}
    assert {o["knobs"]["ms"]: o["status"] for o in observations} == {
        10: "ok",
        20: "ok",
        80: "pruned",
    }
    for o in observations:
        assert o["metrics"]["elapsed"] < 60
        if o["status"] == "ok":
            true_seconds = 1250 * o["knobs"]["ms"]
            assert 0.85 < o["metrics"]["time"] / true_seconds < 1.15
            assert o["metrics"]["startup"] > 0.8
            assert o["metrics"]["max_rss"] > 64 << 20  # the task's, and not its launcher's
    assert none_left(project)
