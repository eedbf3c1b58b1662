"""A job's tasks share one answer."""

import re
import shutil

import pytest

from hpctune.guard.answers import DECISIVE

from support import ROOT, require

RUN = ("run", "--kb", "app.h5", "--default", "x=0", "--")


@pytest.fixture(autouse=True)
def in_a_job(outside_any_job, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")


def traced(project, log):
    require(shutil.which("strace"), "strace is not installed")
    return ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=%file", "-o", project.folder / log]


def test_a_task_that_reuses_the_answer_touches_few_paths(known):
    known(*RUN, "./witness", "a.in", "{x}", status=7)
    task = {"SLURM_PROCID": "1", "SLURM_STEP_ID": "0", "PMI_RANK": "1"}
    done = known(
        *RUN, "./witness", "b.in", "{x}", env=task, launcher=traced(known, "log"), status=7
    )
    assert done.stdout == "ran b.in 2\n"
    assert done.stderr == "hpctune: applied x=2 from app.h5; as chosen earlier in this job\n"
    assert len(known.lines("log")) < 300


def test_of_tasks_that_start_together_one_reads_the_knowledge(known):
    tasks = [
        known.start(*RUN, "./witness", "{x}", launcher=traced(known, f"{n}")) for n in range(4)
    ]
    assert [task.communicate()[0] for task in tasks] == ["ran 2\n"] * 4
    assert sum("h5py" in "".join(known.lines(f"{n}")) for n in range(4)) == 1


def test_an_answer_is_not_reused_once_its_grounds_have_changed(known, tmp_path):
    show = (*RUN, "sh", "-c", "echo {x} $LD_PRELOAD")
    assert known(*show).stdout == "2\n"
    assert "replaced TUNED=5" in known(*show, env={"TUNED": "5"}).stderr
    assert known(*show, env={"HPCTUNE_NODE_TYPE": "other"}).stdout == "0\n"
    for path in tmp_path.glob("cache/hpctune/choices/answer-*"):
        path.write_bytes(path.read_bytes().replace(b"=2", b"=3"))
    assert known(*show).stdout == "2\n"
    known.kb.unlink()
    assert known(*show).stdout == "0\n"


def test_each_of_slurms_variables_that_tuning_reads_is_part_of_the_question():
    sources = [*ROOT.glob("hpctune/launch/**/*.py"), ROOT / "hpctune/slurm/allocation.py"]
    names = {n for path in sources for n in re.findall(r'"(S(?:LURM|RUN)_\w+)"', path.read_text())}
    only_set = {"NODELIST", "NNODES", "TASKS_PER_NODE", "WRAPPED_BY_HPCTUNE", "CPUS_ON_NODE"}
    of_no_account = {"STEP_NUM_NODES", "STEP_ID", "STEP_NUM_TASKS", "PTY_PORT", "CONF"}
    others = {name.removeprefix("SLURM_") for name in names if not name.startswith(DECISIVE)}
    assert others <= only_set | of_no_account


@pytest.mark.parametrize("trouble", ["crash", "read error"])
def test_the_tasks_of_a_step_run_alike_and_the_next_step_tries_again(known, trouble):
    def task(step, launcher=(), **more):
        env = {"SLURM_STEP_ID": step, "SLURM_STEP_NUM_TASKS": "2", "LD_PRELOAD": "./saboteur"}
        done = known(*RUN, "./witness", "{x}", env=env | more, launcher=launcher, status=7)
        return done.stdout, done.stderr.count("warning")

    if trouble == "crash":
        first = task("0", SABOTAGED="/numpy/", SABOTAGE="11")
    else:
        fault = ["-P", known.kb, "-e", "trace=read,pread64", "-e", "inject=read,pread64:error=EIO"]
        first = task("0", [*traced(known, "log"), *fault])
    assert first == task("0") == ("ran 0\n", 1)
    assert task("1") == task("1") == ("ran 2\n", 0)
