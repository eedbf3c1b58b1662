"""What is plainly wrong with a job is said, and nothing else. The programs are real ones."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from hpctune.self_tuning.job import Job
from hpctune.self_tuning.misuse import findings, tasks

from support import BIN, mpi_flavour, require

MPICH = Path(sys.prefix, "lib")
BUILDS = {
    "serial": [],
    "openmp": ["-fopenmp"],
    "hybrid": ["-fopenmp", "-DWITH_MPI", "-l:libmpi.so.40"],
    "mpich": ["-DWITH_MPI", f"-L{MPICH}", "-lmpi", f"-Wl,-rpath,{MPICH}"],
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("programs"), Path(__file__).with_name("parallel.c")
    for name, options in BUILDS.items():
        built = subprocess.run(["cc", source, *options, "-o", folder / name])
        require(built.returncode == 0, f"the {name} program cannot be built")
    (folder / "script").write_text("#!/bin/sh\n")
    (folder / "python").symlink_to(sys.executable)
    (folder / "gmx").symlink_to(folder / "openmp")
    return folder


@pytest.fixture
def said(programs, tmp_path, monkeypatch):
    """Of a job on one node of 8 cores, unless the case says otherwise."""
    slurm = {"srun": 'echo "slurm $RELEASE"', "scontrol": 'echo "$SHOWN"'}
    for name, text in slurm.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(findings, "is_in_background", lambda: False)

    def said(program, line="", release="24.11.5", shown="MpiDefault = none", env=None, **facts):
        monkeypatch.setenv("RELEASE", release)
        monkeypatch.setenv("SHOWN", shown)
        launcher, *options = line.split() or [""]
        job = Job(
            program=program,
            executable=programs / program,
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)} | (env or {}),
            launcher=launcher,
            launcher_options=tuple((option,) for option in options),
            is_in_slurm=True,
            cores=(8,),
            allocated_cores=(8,),
        )
        return "\n".join(findings.warnings(replace(job, **facts)))

    return said


def test_idle_cores(said):
    assert "uses 1 of the job's 8 cores" in said("serial")
    assert "export OMP_NUM_THREADS=8" in said("openmp", threads=2)
    assert "srun -n 8" in said("hybrid", "srun --mpi=pmix", tasks=2, threads=1)
    assert "1 of the job's 2 nodes" in said("openmp", allocated_cores=(8, 8), gpus=4)


def test_cores_that_only_seem_idle(said, monkeypatch):
    assert not said("openmp")  # which takes them all
    assert not said("hybrid", "srun --mpi=pmix", tasks=7, threads=1)
    assert not said("openmp", threads=1, gpus=1)
    assert not said("openmp", threads=4, threads_per_core=2)
    assert not said("openmp", threads=4, shown="NodeName=n1 ThreadsPerCore=2")
    assert not said("openmp", threads=1, env={"MKL_NUM_THREADS": "8"})
    assert not said("serial", is_in_slurm=False)
    for program in ("python", "script"):  # either may start processes, even on other nodes
        assert not said(program, threads=1, allocated_cores=(8, 8))
    monkeypatch.setattr(findings, "is_in_background", lambda: True)
    assert not said("serial")


def test_more_threads_than_cores(said):
    assert "export OMP_NUM_THREADS=8" in said("openmp", threads=16, is_in_slurm=False)
    assert "16 threads on a node, for 8 CPUs" in said("script", "srun", tasks=4, threads=4)
    assert "--cpus-per-task=4" in said("openmp", "srun", tasks=2, cpus_per_task=2, threads=4)
    assert "at most 8 tasks" in said("hybrid", "mpirun", mpi="Open MPI", tasks=12)
    assert "OMP_NUM_THREADS=2" in said("openmp", "srun --cpu-bind=none", tasks=4)
    assert not said("serial", "srun", tasks=8, threads=8)
    assert not said("openmp", "srun", tasks=4, cpus_per_task=1, threads=2, threads_per_core=2)
    assert not said("openmp", "srun", tasks=8, threads=2, cores=(8, 8), allocated_cores=(8, 8))


def test_threads_on_one_core(said, tmp_path):
    hybrid = {"mpi": "Open MPI", "tasks": 2, "threads": 4}
    assert "--map-by slot:PE=4" in said("hybrid", "mpirun", **hybrid)
    assert "by mpirun's --bind-to core" in said("hybrid", "mpirun --bind-to core", **hybrid)
    assert "OMP_PROC_BIND=close" in said("openmp", threads=8, env={"OMP_PROC_BIND": "master"})
    assert "by OMP_PLACES={0}" in said("openmp", threads=8, env={"OMP_PLACES": "{0}"})
    assert "taskset" in said("openmp", threads=8, cores=(1,))
    assert not said("hybrid", "mpirun --bind-to none", **hybrid)
    assert not said("hybrid", "mpirun --bind-to core", cpus_per_task=4, **hybrid)
    assert not said("hybrid", "mpirun", **hybrid | {"tasks": 4, "threads": 2})
    assert not said("hybrid", "mpirun", arguments=("-pin", "on"), **hybrid)
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("hwloc_base_binding_policy = none\n")
    assert not said("hybrid", "mpirun", **hybrid)


def test_only_some_releases_of_srun_forget_the_cpus_per_task(said):
    job = {"tasks": 2, "threads": 4, "env": {"SLURM_CPUS_PER_TASK": "4"}}
    assert "does not inherit" in said("openmp", "srun --cpu-bind=cores", "22.05.8", **job)
    assert not said("openmp", "srun --cpu-bind=cores", "21.08.8", **job)
    assert not said("openmp", "srun --cpu-bind=cores", cpus_per_task=4, **job)
    assert not said("openmp", "srun", "22.05.8", **job)


def test_ranks_that_run_alone(said):
    assert "srun --mpi=pmi2" in said("mpich", "srun", tasks=8)
    assert "this mpirun is Open MPI's" in said("mpich", "mpirun", mpi="Open MPI", tasks=8)
    assert "this mpiexec is Hydra's" in said("hybrid", "mpiexec", mpi="Hydra", tasks=8)
    assert "without MPI" in said("serial", "mpirun", mpi="Open MPI", tasks=8)
    assert "without MPI" in said("gmx", "srun", arguments=("mdrun",), tasks=8)
    assert not said("mpich", "srun --mpi=pmi2", tasks=8)
    assert not said("mpich", "srun", tasks=8, shown="MpiDefault = pmi2")
    assert not said("mpich", "srun", tasks=8, env={"I_MPI_PMI_LIBRARY": "libpmi2.so"})
    assert not said("mpich", "mpiexec", mpi="Hydra", tasks=8)
    assert not said("python", "mpirun", mpi="Open MPI", tasks=8)
    assert not said("serial", "srun", tasks=8)  # as a task farm does


@contextmanager
def running(words, count, env):
    """Once each of its processes has started."""
    process = subprocess.Popen(
        words, env=os.environ | env, stdout=subprocess.PIPE, start_new_session=True
    )
    try:
        for _ in range(count):
            assert process.stdout.readline() == b"started\n"
        yield process.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.communicate()


@pytest.mark.parametrize(
    ("threads", "cpus", "expected"),
    [(3, 8, "all 3 threads of a task are bound to one core"), (3, 1, "NUM_THREADS=1"), (1, 1, "")],
)
def test_a_look_at_the_running_threads(programs, threads, cpus, expected):
    words = ["taskset", "-c", str(min(os.sched_getaffinity(0))), programs / "openmp", "60"]
    env = {
        "OMP_NUM_THREADS": str(threads),
        "GOMP_SPINCOUNT": "infinite",
        "OMP_WAIT_POLICY": "active",
    }
    with running(words, 1, env) as pid:
        run = tasks.Run(pid, "openmp", "", tasks=1, cpus=cpus)
        look = run.look()
    assert (
        expected in (tasks.crowded(run, look) or "") if expected else not tasks.crowded(run, look)
    )
    assert not tasks.idle(replace(run, cpus=1), [look])
    assert f"has used {threads} of" in tasks.idle(replace(run, cpus=64), [look])


@pytest.mark.parametrize(("flavour", "is_alone"), [("mpich", False), ("openmpi", True)])
def test_a_look_at_the_running_ranks(flavour, is_alone):
    """Python loads its MPI only as it runs."""
    launcher, env = mpi_flavour("mpich")[0], mpi_flavour(flavour)[1]
    program = "import os, time; from mpi4py import MPI; os.write(1, b'started\\n'); time.sleep(60)"
    with running([*launcher, "-n", "2", BIN / "python", "-c", program], 2, env) as pid:
        run = tasks.Run(pid, "python", "mpiexec", tasks=2, cpus=2)
        message = tasks.alone(run, run.look())
    assert "each of the 2 ranks runs alone" in message if is_alone else not message
