"""Reading a job's line, and writing it again with another layout."""

import math
import os
import shlex

import pytest

from hpctune.errors import BadInput
from hpctune.self_tuning.command import UserCommand
from hpctune.self_tuning.launch_line import describing, layout
from hpctune.self_tuning.launch_line.parts import NotUnderstood
from hpctune.self_tuning.launch_line.reading import read_line
from hpctune.self_tuning.spend import Ledger, Spend

JOB = {
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_CPUS_PER_NODE": "8(x2)",
    "SLURM_NTASKS": "16",
    "SLURM_TASKS_PER_NODE": "8(x2)",
    "SLURM_MEM_PER_NODE": "1000",
}


@pytest.fixture
def read(monkeypatch, tmp_path):
    """In a job of two nodes with eight cores, whose mpirun is Open MPI's and mpiexec Hydra."""
    for name, target in {"mpirun": "orterun", "mpiexec": "mpiexec.hydra", "app": "a.out"}.items():
        (tmp_path / target).touch(0o755)
        (tmp_path / name).symlink_to(target)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(describing, "_job_seconds_left", lambda: 3600.0)
    monkeypatch.setattr(layout, "_threads_per_core", lambda _: 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))

    def read(text, **variables):
        for name, value in (JOB | variables).items():
            monkeypatch.setenv(name, value)
        return UserCommand.read(read_line(shlex.split(text)), dict(os.environ))

    return read


@pytest.mark.parametrize(
    ("text", "cores", "tasks", "cpus"),
    [
        ("app", (8,), 1, None),
        ("srun app", (8, 8), 16, None),
        ("/usr/bin/time -v -o t.txt srun -K1 -l -n4 -c 4 app", (8, 8), 4, 4),
        ("srun -N 1 --ntasks-per-n=2 --cpus-per-t 4 app", (8,), 2, 4),
        ("srun -n1 app", (8,), 1, None),
        ("srun --exact -n 4 -c2 app", (4, 4), 4, 2),
        ("A=b env -u X nice -n 5 timeout -k 1 9h srun numactl -i all app", (8, 8), 16, None),
        ("mpirun app", (8, 8), 16, None),
        ("mpirun -np 4 --mca btl ^tcp app", (8,), 4, None),
        ("mpirun --map-by ppr:2:node:PE=4 -x A app", (8, 8), 4, 4),
        ("mpiexec -ppn 4 -genv A b app", (8, 8), 8, None),
        ("srun singularity -s exec --nv -B /a:/b md.sif app", (8, 8), 16, None),
    ],
)
def test_the_program_and_its_tasks_are_found(read, text, cores, tasks, cpus):
    command = read(f"{text} -n 3")
    job = command.job
    assert (job.program, job.arguments) == ("app", ("-n", "3"))
    assert (job.cores, job.tasks, job.cpus_per_task) == (cores, tasks, cpus)
    assert job.may_change_layout and job.memory == 1000 * 2**20
    assert command.line.words[text.startswith("A=b") :] == shlex.split(f"{text} -n 3")


@pytest.mark.parametrize(
    "text",
    [
        "srun --multi-prog app",
        "mpirun -n 1 app : -n 2 app",
        "srun --task-prolog=./x app",
        "srun --container-image=x app",
        "srun -ln 4 app",
        "srun --chdir=/ app",
        "srun mpirun app",
        "ibrun app",
        "docker run image app",
        "srun missing",
        "srun",
    ],
)
def test_other_lines_can_only_run_as_they_are(read, text):
    with pytest.raises(NotUnderstood):
        read(text).before_program(None)


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("srun --cpu-bind=mask_cpu:0x3,0xc app", {}),
        ("srun --ntasks-per-socket=2 app", {}),
        ("srun taskset -c 0-3 app", {}),
        ("numactl -C 0-3 app", {}),
        ("mpirun --hostfile hosts app", {}),
        ("srun app", {"SLURM_GPUS_ON_NODE": "2"}),
        ("srun app", {"SLURM_JOB_CPUS_PER_NODE": "10,6"}),
    ],
)
def test_tasks_that_the_user_has_placed_stay(read, text, variables):
    assert not read(text, **variables).job.may_change_layout


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "OMP_NUM_THREADS=1 srun -n16 -c 1 --export=A,B=c app",
            "env OMP_NUM_THREADS=4 srun --nodes=2 --ntasks=4 --ntasks-per-node=2 "
            "--cpus-per-task=4 --export=A,B=c,OMP_NUM_THREADS app",
        ),
        (
            "mpirun --bind-to core -x OMP_NUM_THREADS=1 app",
            "mpirun -n 4 --map-by ppr:2:node:PE=4 -x OMP_NUM_THREADS=4 app",
        ),
        (
            "mpirun --bind-to none app",
            "mpirun -n 4 --map-by ppr:2:node --bind-to none -x OMP_NUM_THREADS app",
        ),
        (
            "mpiexec -n 16 -bind-to core -genv OMP_NUM_THREADS 1 app",
            "mpiexec -n 4 -ppn 2 -bind-to core:4 -genv OMP_NUM_THREADS 4 app",
        ),
        ("env -i app", "env -i OMP_NUM_THREADS=4 app"),
        (
            "apptainer exec --env A=b,OMP_NUM_THREADS=1 md.sif app",
            "apptainer exec --env A=b,OMP_NUM_THREADS=4 md.sif app",
        ),
    ],
)
def test_tasks_and_threads_are_rewritten_together(read, text, expected):
    command = read(text.replace("env -i app", f"env -i {os.environ['PATH']}/app"))
    line, variables = command.tuned((4, 4), {"OMP_NUM_THREADS": "4"}, [])
    assert shlex.join(line.words).replace(f"{os.environ['PATH']}/", "") == expected
    assert variables["OMP_NUM_THREADS"] == "4"


def test_trials_have_none_of_the_real_runs_output_files(read):
    command = read("time -o t srun -o out.%j -l -J '{a}' apptainer exec md.sif app")
    assert command.before_program(None) == [
        *("srun", "-J", "{{a}}", "{confine}", "apptainer", "exec", "md.sif")
    ]


@pytest.mark.parametrize(
    ("text", "time_left", "projected", "own_limit", "seconds"),
    [
        ("5%", math.inf, None, None, 60),
        ("5%", 4000, None, None, 200),
        ("5%", 4000, 1000, None, 50),
        ("5%", 4000, 9000, None, 200),  # a chain of restarts
        ("5%", 4000, 9000, 2000, 100),
        ("5%", 4000, 3700, None, 115),
        ("5%", 4000, 3900, None, 0),
        ("1m30s", 4000, 10, None, 90),
        ("1h", 4000, 3000, None, 850),
        ("1h", 4000, 1000, 1100, 50),
        ("1h", 600, None, None, 300),
        ("0%", math.inf, None, None, 0),
    ],
)
def test_what_may_be_spent(text, time_left, projected, own_limit, seconds):
    assert Spend.parse(text).allowed(time_left, projected, own_limit) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["90", "-5%", "101%", "2 days", "", "nan%"])
def test_other_amounts_are_refused(text):
    with pytest.raises(BadInput, match="neither a share"):
        Spend.parse(text)


def test_the_lines_of_one_job_have_one_share(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    Ledger(Spend.parse("10%"), 1000).note(70)
    assert Ledger(Spend.parse("10%"), 900).seconds_left == 30
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert Ledger(Spend.parse("10%"), 1000).seconds_left == 100


def test_a_script_that_prepares_each_task_is_not_the_program(read, tmp_path):
    for name, text in {"select": "export GPU=$SLURM_LOCALID\nexec $*", "steps": 'app "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    command = read("srun select app -n 3")
    assert (command.job.name, command.job.why_layout_is_fixed) == ("app", "select places the tasks")
    assert command.before_program(None) == ["srun", "{confine}", "select"]
    assert read("srun steps app").job.name == "steps"


@pytest.mark.parametrize("text", ["env OMP_NUM_THREADS=4 app", "OMP_NUM_THREADS=4 app"])
def test_a_line_in_the_background_keeps_the_threads_that_it_sets(read, text):
    inherited = read("app", OMP_NUM_THREADS="1").inherited
    command = UserCommand.read(read_line(shlex.split(text)), inherited, shares_job=True)
    assert command.job.cores == (4,)
