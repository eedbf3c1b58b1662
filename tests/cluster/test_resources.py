"""Trials get what production gets, and `best --sbatch` asks for what they had."""

import os

import pytest

from cluster.jobs import log
from support import mpi_flavour

HYPER_THREADS = "Sockets=1 CoresPerSocket=4 ThreadsPerCore=2"
HAS_CGROUPS = "cgroups" in os.environ.get("CLUSTER_FEATURES", "")
# Each task notes what it has: its GPUs as listed and as permitted, its step's CPUs and memory.
TASK = r"""
    #!/bin/bash
    listed=$(echo "$CUDA_VISIBLE_DEVICES" | grep -o '[0-9]' | wc -l)
    permitted=$(cat ../gpu[01] 2>&1 | grep -c 'No such device')
    memory=$(scontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID | grep -o 'mem=[^,]*')
    echo $1 $(hostname) $listed $permitted $SLURM_CPUS_ON_NODE ${memory:--} >> ${NOTES:-trials.log}
    sleep 0.2
"""
CAMPAIGN = """
command = "%s ./task.sh {x}"
knobs = { x = %s }
goal = { maximize = "x" }
search = { repeats = 1 }
[trial]
%s
"""


def explore(user, launch, values, sizes, *options, env=None):
    user.write(TASK, "task.sh", executable=True)
    user.write(CAMPAIGN % (launch, values, sizes))
    job = user("campaign", "submit", "app.toml", "--", "-ojob.log", *options, env=env).stdout
    assert user.cluster.wait_for(job.strip()) == "COMPLETED", log(user)
    assert {o["status"] for o in user.observations()} == {"ok"}, log(user)
    return [line.split() for line in user.lines("trials.log")]


def in_production(user, command, *options):
    user.job(f"#!/bin/sh\nexport NOTES=production.log\n{command}", *options)
    tasks = [line.split() for line in user.lines("production.log")]
    (user.folder / "production.log").unlink()
    return tasks


def gpus(tasks):
    """How many each sees. Where cgroups confine them, it can open just those."""
    assert not HAS_CGROUPS or [task[2] for task in tasks] == [task[3] for task in tasks]
    return [int(task[2]) for task in tasks]


def best_options(user):
    return user("best", "app.h5", "--sbatch").stdout.split()


@pytest.mark.parametrize(
    ("launch", "mpi", "options", "expected"),
    [
        ("", "mpich", [], 2),
        ("", "openmpi", ["--gpus=4"], 2),
        ("", "none", ["--gpus=3"], 1),
        ("{launch}", "none", [], 2),
        ("{launch}", "none", ["--gpus=4"], 2),
    ],
)
def test_every_trial_gets_the_same_gpus_as_its_winners_job(user, launch, mpi, options, expected):
    env = {"MPI4PY_LIBMPI": "/no/libmpi.so"} if mpi == "none" else mpi_flavour(mpi)[1]
    trials = explore(user, launch, [1, 2, 3, 4], "", "--nodes=2", *options, env=env)
    assert ({task[1] for task in trials}, gpus(trials)) == ({"n1", "n2"}, [expected] * 4)
    assert ("--exclusive" in best_options(user)) == (not options)
    assert gpus(in_production(user, "srun -n1 ./task.sh 0", *best_options(user))) == [expected]


def test_a_trial_sees_the_gpus_that_it_declares_and_so_does_production(user):
    trials = explore(user, "{launch}", [0, 1, 2], "gpus = 'x'", "--nodes=2")
    assert gpus(sorted(trials)) == [0, 1, 2]
    assert "--gres=none" in user("best", "app.h5", "--minimize=x", "--sbatch").stdout
    assert "--gpus-per-node=2" in best_options(user)
    tuned = "hpctune run --strict --kb app.h5 -- {launch} ./task.sh {x}"
    assert gpus(in_production(user, tuned, "--nodes=2", "--gpus=2")) == [1]


def test_without_launch_the_declared_gpus_are_the_listed_ones(user):
    trials = explore(user, "", [0, 1, 2], "gpus = 'x'", "--nodes=2")
    assert [task[2] for task in sorted(trials)] == ["0", "1", "2"]


@pytest.mark.parametrize("options", ["--gpus=4 --ntasks-per-gpu=1", "--ntasks=4 --gpus-per-task=1"])
def test_a_job_that_binds_each_task_to_a_gpu(user, options):
    options = ["--nodes=2", *options.split()]
    trials = explore(user, "{launch}", [2, 4], "tasks = 'x'", *options)
    assert gpus(trials) == [1] * 6
    assert gpus(in_production(user, "srun ./task.sh 0", *best_options(user))) == [1] * 4
    for knowledge in ("app.h5", "missing.h5"):
        tuned = f"hpctune run --kb {knowledge} -- {{launch}} ./task.sh 0"
        assert gpus(in_production(user, tuned, *options)) == [1] * 4


def test_open_mpis_tasks_get_the_gpus_of_every_node(user):
    sizes = "tasks = 'x'\nlauncher = 'mpiexec.openmpi --bind-to none'"
    trials = explore(user, "{launch}", [4], sizes, "--nodes=2", env=mpi_flavour("openmpi")[1])
    assert ({task[1] for task in trials}, gpus(trials)) == ({"n1", "n2"}, [2] * 4)


def test_a_one_task_trial_gets_all_of_its_nodes_memory_and_so_does_production(user):
    (trial,) = explore(user, "{launch}", [1], "tasks = 'x'", "--nodes=1")
    assert (trial[5], "--mem=800M" in best_options(user)) == ("mem=800M", True)
    assert in_production(user, "srun ./task.sh 0", *best_options(user))[0][5] == "mem=800M"
    tuned = "hpctune run --strict --kb app.h5 -- {launch} ./task.sh {x}"
    assert in_production(user, tuned, "--ntasks=2", "--nodes=1")[0][5] == "mem=800M"


@pytest.mark.parametrize(
    ("options", "fitting"),
    [
        (["--ntasks=8"], [4, 8]),
        (["--hint=nomultithread"], [4]),
        (["--threads-per-core=1"], [4]),
    ],
)
def test_hyper_threads(user_on, options, fitting):
    user = user_on(topology=HYPER_THREADS)
    trials = explore(user, "{launch}", [4, 8], "tasks = 'x'", "--nodes=1", *options)
    assert sorted(o["knobs"]["x"] for o in user.observations()) == fitting
    sizes = user("best", "app.h5", "--minimize=x", "--sbatch").stdout.split()
    assert ("--threads-per-core=1" in sizes) == (fitting == [4])
    cpus = [task[4] for task in trials if task[0] == "4"]
    assert (
        [task[4] for task in in_production(user, "srun ./task.sh 0", *sizes)] == cpus == ["8"] * 4
    )


def test_mpirun_gets_a_slot_for_each_task_that_the_jobs_cpus_allow(user):
    mpi_flavour("openmpi")
    explore(user, "{launch}", [2, 4], "tasks = 'x'", "--nodes=2")
    tuned = "hpctune run --strict --kb app.h5 --launcher mpirun.openmpi -- {launch} ./task.sh {x}"
    tasks = in_production(user, tuned, "--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=2")
    assert sorted(task[1] for task in tasks) == ["n1", "n1", "n2", "n2"]


def test_uneven_gpus_are_evened_out_for_mpich_too(user):
    trials = explore(user, "", [1, 2, 3, 4], "", "--nodes=2", "--gpus=3")
    assert ({task[1] for task in trials}, {task[2] for task in trials}) == ({"n1", "n2"}, {"1"})
    assert "--gpus-per-node=1" in best_options(user)


def test_on_uneven_nodes_a_launch_keeps_all_memory_and_gpus(user):
    uneven = ["--nodes=2", "--ntasks=3", "--mem-per-cpu=1000"]
    trials = explore(user, "{launch}", [3], "tasks = 'x'", *uneven)
    assert "--mem=2000M" in best_options(user)
    tuned = "hpctune run --strict --kb app.h5 -- {launch} ./task.sh {x}"
    tasks = in_production(user, tuned, *uneven, "--gpus-per-task=1")
    assert {task[5] for task in trials + tasks} == {"mem=3000M"}
    assert (gpus(tasks), "error" in str(user.lines("job.err"))) == ([1] * 3, False)


def test_launches_of_a_fixed_size_run_side_by_side_in_production(user):
    explore(user, "{launch}", [1], "", "--nodes=1")
    meet = "touch here$i; timeout 20 sh -c 'until [ -e here1 -a -e here2 ]; do sleep 0.1; done'"
    launch = f'hpctune run --strict --kb app.h5 -- {{launch}} sh -c "{meet} && echo {{x}}"'
    script = f"#!/bin/sh\nfor i in 1 2; do {launch} & done; wait"
    assert user.job(script, "--nodes=1", "--ntasks=2", "--gpus-per-task=1")[0] == ["1", "1"]


def test_the_winners_job_asks_for_the_same_type_of_gpu(user_on):
    user = user_on(gpus="a100 t4")
    explore(user, "{launch}", [1], "", "--nodes=1", "--gres=gpu:t4:1", "--cpus-per-task=2")
    assert "--gpus-per-node=t4:1" in best_options(user)
    assert "--exclusive" not in best_options(user)
    assert user.job("#!/bin/sh\necho $SLURM_JOB_GPUS", *best_options(user))[0] == ["1"]
