"""A tuned OMP_NUM_THREADS never contradicts the program's own options."""

import subprocess

import pytest

from hpctune.launch.thread_options import thread_options

from support import HPCTUNE, Project

OWN = "export OMP_NUM_THREADS=$CPUS\n"


@pytest.mark.parametrize(
    ("script", "restores", "counts"),
    [
        ("srun gmx mdrun -ntomp $CPUS", False, [{"4"}]),
        ("N=2\ngmx mdrun \\\n --ntomp ${N} -v", False, [{"2"}]),
        ("gmx mdrun -nt 6", False, [{"1", "2", "3", "6"}]),
        ("gmx mdrun -nt 6 -ntmpi 2", False, [{"3"}]),
        ("gmx mdrun -ntomp $(nproc)", False, [set()]),
        ("lmp -sf omp -pk omp 8 -in x", False, [{"8"}]),
        ("gmx mdrun -ntomp $OMP_NUM_THREADS", False, []),
        ("N=${OMP_NUM_THREADS:-4}\ngmx mdrun -ntomp $N", False, []),
        ("gmx mdrun -ntomp 0 # -ntomp 4\necho -ntomp 4", False, []),
        (OWN + "srun gmx mdrun -ntomp $OMP_NUM_THREADS", False, []),
        (OWN + "srun gmx mdrun -ntomp $OMP_NUM_THREADS", True, [{"4"}]),
        (OWN + 'eval "$(hpctune env)"\ngmx mdrun -ntomp $CPUS', False, [{"4"}]),
    ],
)
def test_the_values_that_agree_with_a_script(script, restores, counts, monkeypatch):
    monkeypatch.setenv("CPUS", "4")
    assert [each.counts for each in thread_options(script=script, restores=restores)] == counts


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("campaign"))
    project.explore("""
        command = "echo {threads}"
        knobs.threads = [1, 2, 4]
        env.OMP_NUM_THREADS = "{threads}"
        metrics.cost = '\\d+'
        goal.minimize = "cost"
        search.repeats = 1
    """)
    return project.kb


@pytest.mark.parametrize(
    ("option", "threads", "said"),
    [
        ("2", "2", "fixes the threads at 2"),
        ("3", "unset", "running untuned"),
        ("{threads}", "1", "applied threads=1"),
    ],
)
def test_run_chooses_among_those_that_agree(project, kb, option, threads, said):
    show = ["sh", "-c", "echo ${OMP_NUM_THREADS-unset}", "mdrun", "-ntomp", option]
    result = project("run", "--kb", kb, "--", *show)
    assert result.stdout.strip() == threads
    assert said in result.stderr


def test_env_reads_the_script_that_calls_it(tmp_path, kb):
    script = tmp_path / "job.sh"
    script.write_text(f'eval "$({HPCTUNE} env --kb {kb})"\n: mdrun -ntomp 4\necho $OMP_NUM_THREADS')
    assert subprocess.check_output(["bash", script], text=True) == "4\n"
