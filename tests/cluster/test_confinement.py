"""Confined trials of an ordinary user, on two nodes."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from cluster.test_containers import apptainer, copy_into, output_of  # noqa: F401
from cluster.user import NOBODY
from execution.confined import state_of, without
from support import mpi_flavour, require

OWN = ("app.", "job.", "without")
# Each task changes what it can. Those of a node send each other a large message, and all write
# one file together.
PROGRAM = """
import os, sys
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, received = world.rank, bytearray(2**23)
world.Sendrecv(bytes([rank]) * 2**23, rank ^ 1, recvbuf=received, source=rank ^ 1)
assert received[-1] == rank ^ 1
for turn in range(world.size):
    for path in [*sys.argv[1:], "sub/shared.log"] * (turn == rank):
        with open(path, "a") as file:
            file.write("more\\n")
    world.Barrier()
if rank == world.size - 1:
    os.unlink("input")
    os.system("wc -l <sub/shared.log >lines")
"""
# Counts the messages that are copied straight from another rank's memory.
COUNTER = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

long process_vm_readv(int pid, void *to, long tos, void *from, long froms, long flags) {
    long size = syscall(SYS_process_vm_readv, pid, to, tos, from, froms, flags);
    if (size >= 1 << 20) dprintf(1, "copied %ld\n", size);
    return size;
}
"""


def give_files(user):
    for name in ("job/input", "job/sub/shared.log", "job/state.cpt", "scratch/old"):
        user.write("first\n" + "." * 2**19, name)  # too large to be copied beforehand
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", user.folder], check=True)
    os.chown(user.folder / "job/state.cpt", NOBODY, 4242)  # a project's, which no overlay can copy


@pytest.mark.parametrize(
    ("flavour", "launcher", "lacking"),
    [
        ("openmpi", "srun --mpi=pmix", ""),
        ("openmpi", "srun --mpi=pmix", "n"),
        ("openmpi", "mpirun.openmpi --bind-to none", ""),
        ("mpich", "mpiexec.hydra", ""),
    ],
)
def test_mpi_works_as_in_the_real_run(user, flavour, launcher, lacking):
    env = mpi_flavour(flavour)[1] | {"OMPI_MCA_mpi_yield_when_idle": "1"}
    counter = user.folder.parent / "counter.so"
    output_of("gcc", "-shared", "-fPIC", user.write(COUNTER, "counter.c"), "-o", counter)
    user.write(PROGRAM, "ranks.py")
    give_files(user)
    program = f"env LD_PRELOAD={counter} python ../ranks.py state.cpt '{user.folder}/scratch/old'"
    user.write(rf"""
        command = "{launcher} -n 4 {{confine}} {program}; echo copied 0"
        shell = true
        knobs.x = [1]
        metrics.lines = {{ regex = '\d+', file = "lines" }}
        metrics.copied = {{ regex = 'copied (\d+)', reduce = "sum" }}
        search.repeats = 1
        trial.confine.folder = "job"
    """)
    kernel = shlex.join(without(lacking, user.folder))
    size, before = ("--nodes=2", "--ntasks-per-node=2"), state_of(user.folder, OWN)
    user.job(f"#!/bin/sh\n{kernel} hpctune campaign run app.toml\n", *size, env=env)
    (trial,) = user.observations()
    assert state_of(user.folder, OWN) == before
    assert not list((user.folder / "app.h5.work/trials").iterdir())

    real, _ = user.job(f"#!/bin/sh\ncd job; {launcher} -n 4 {program}\n", *size, env=env)
    copied = sum(int(line.split()[1]) for line in real)
    assert (trial["metrics"]["lines"], trial["metrics"]["copied"]) == (5, copied)
    assert user.lines("job/lines") == ["5"]
    assert copied or flavour == "mpich"


def test_the_storage_need_not_bear_an_overlay(user):
    """Like NFS, FUSE cannot hold an overlay's changes, exchange two names or clone a file."""
    require(shutil.which("bindfs"), "bindfs is not installed")
    give_files(user)
    user.write("#!/bin/sh -e\necho a >>sub/shared.log; mv input b; ls b", "job/solver", True)
    user.write("""
        command = "./solver"
        knobs.x = [1]
        search.repeats = 1
        trial.confine.folder = "job"
    """)
    before = state_of(user.folder, OWN)
    script = 'bindfs "$0" "$0" && cd "$0" && "$@"; status=$?; umount -l "$0"; exit $status'
    user.explore(launcher=["unshare", "--mount", "sh", "-c", script, user.folder])
    assert state_of(user.folder, OWN) == before


def test_a_projects_folders_can_be_written(user):
    """They have another owner or group, which a user namespace does not know."""
    give_files(user)
    user.write("first\n", "project/runs/out/old").chmod(0o666)
    for name in ("project/runs", "project/runs/out"):
        (user.folder / name).chmod(0o777)
    script = f"""
        #!/bin/sh -e
        out='{user.folder}/project/runs/out'
        mkdir "$out/new"; echo 1 >"$out/new/a"; echo more >>"$out/old"; echo 2 >>state.cpt
        cd "$out/.."; echo 3 >b; echo read $(cat out/new/a b)
    """
    user.write(script, "job/solver", executable=True)
    before = state_of(user.folder, OWN)
    user.explore("""
        command = "./solver"
        knobs.x = [1]
        search.repeats = 1
        trial = { expect = "read 1 3", confine.folder = "job" }
    """)
    assert state_of(user.folder, OWN) == before


def test_a_container_runs_and_changes_nothing(user, apptainer):  # noqa: F811
    give_files(user)
    files, image = user.folder / "files", user.folder.parent / "confined-image"
    for path in ["/bin/sh", *re.findall(r"(/\S+) \(", output_of("ldd", "/bin/sh"))]:
        copy_into(files, path)
    output_of(apptainer, "build", "--force", "--sandbox", image, files)
    script = "read a <input; echo x >>state.cpt; echo x >>/data/old; echo $a 1 >sub/$SLURM_PROCID"
    user.write(f"set -e; {script}\n", "job/script")
    user.write(f"""
        command = [
            "{{launch}}", "{{confine}}", "{apptainer}", "exec", "--no-home", "--no-mount", "tmp",
            "--bind", "../scratch:/data,.:/work", "--pwd", "/work", "{image}", "/bin/sh", "script",
        ]
        knobs.x = [1]
        metrics.one = {{ regex = 'first (1)', file = "sub/1" }}
        search.repeats = 1
        trial = {{ tasks = 2, nodes = 2, confine.folder = "job" }}
    """)
    before = state_of(user.folder, OWN)
    user.job("#!/bin/sh\nhpctune campaign run app.toml\n", "--nodes=2")
    (trial,) = user.observations()
    assert trial["status"] == "ok", trial
    assert state_of(user.folder, OWN) == before


def test_a_trial_starts_no_job_and_scancel_leaves_nothing(user, cluster):
    script = f"""
        #!/bin/sh
        sbatch --wrap 'touch "{user.folder}/escaped"'
        srun --overlap -n1 touch "{user.folder}/escaped"
        touch "began$SLURM_PROCID"; exec sleep 600
    """
    user.write(script, "solver", executable=True)
    user.write("""
        command = "{launch} {confine} ./solver"
        knobs.x = [1]
        trial = { tasks = 2, nodes = 2, confine = {} }
    """)
    submitted = ["--parsable", "--output=job.out", "--nodes=2", "--wrap"]
    job = user.shell("sbatch", *submitted, "hpctune campaign run app.toml").stdout.strip()
    trials = user.folder / "app.h5.work/trials"
    cluster.wait_until(lambda: len(list(trials.rglob("began?"))) == 2)
    (scratch,) = trials.glob("confined-*")
    assert cluster("squeue", "-h", "-o%i").split() == [job]
    cluster("scancel", job)
    cluster.wait_for(job)
    local = f"hpctune-trial-{scratch.name.split('-')[1]}*"
    cluster.wait_until(lambda: not (scratch.exists() or list(Path("/tmp").glob(local))))
    assert not (user.folder / "escaped").exists()
