"""What the shipped recipes make of users' lines and inputs. tests/cluster runs the real codes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hpctune.self_tuning.recipes.plan import Declined

from support import ROOT, require

sys.path.append(str(ROOT / "benchmarks"))
from codes import HERE, stage

LIQUID = (HERE / "in.liquid").read_text().replace("@SIZE@", "10").replace("@LENGTH@", "500")
SILICON = """&control calculation='scf', outdir='/scratch/me', prefix='si' /
&system nat=64, ecutwfc=30. ! nat=1
/
K_POINTS {automatic}
 4 4 2 0 0 0
"""
WATER = """@SET TIME 1:00:00
&GLOBAL
  PROJECT water
  WALLTIME ${TIME}
&END GLOBAL
@INCLUDE 'forces.inc'
"""
FORCES = "&FORCE_EVAL\n&DFT\n&MGRID\n&END\n&END\n&COORD\nO 0 0 0\nH 1 0 0\n&END\n&END\n"


@pytest.fixture(scope="module")
def water(tmp_path_factory):
    require(shutil.which("gmx"), "GROMACS is not installed")
    stage("gromacs", folder := tmp_path_factory.mktemp("water"), size=2, length=1000)
    first_part = "gmx mdrun -deffnm md -nsteps 10 -nt 1 -cpo saved"
    subprocess.run(first_part.split(), cwd=folder, check=True, capture_output=True)
    return folder


def test_gromacs_keeps_its_options_and_variable_alike(planned, water):
    line = "gmx mdrun -deffnm md -ntmpi 1 -ntomp 8 -x /data/md.xtc"
    job = planned(line, folder=water, tasks=1, cpus_per_task=8)
    assert job.knobs["layout"] == ["8x1", "4x2", "2x4"]
    real = job.real(layout="4x2", pme_share=0.25)
    assert " ".join(real.arguments) == "mdrun -deffnm md -x /data/md.xtc -ntmpi 4 -ntomp 2 -npme 1"
    assert (real.env, real.layout) == ({"OMP_NUM_THREADS": "2"}, (1, 8, 8))
    assert "/data" not in job.trial()
    assert "-ntmpi 1 -ntomp 8" in job.trial()
    with_pme = {each["layout"] for each in job.configurations() if each["pme_share"] != "given"}
    assert with_pme == {"8x1", "4x2"}


def test_a_gromacs_restart_is_a_like_input_with_less_to_do(planned, water):
    first = planned("gmx mdrun -s md -cpi", folder=water, launcher="")
    later = planned("gmx mdrun -deffnm md -cpi saved -append", folder=water, launcher="")
    assert (first.plan.total, later.plan.total) == (1000, 990)
    assert (first.plan.fields, first.plan.identity) == (later.plan.fields, later.plan.identity)
    assert first.plan.fields["atoms"] == 5184
    assert "-cpi saved.cpt -deffnm hpctune-trial -noappend" in later.trial()


@pytest.mark.parametrize(
    ("options", "said"),
    [("-multidir a b", "several"), ("-s md -reprod", "last bit"), ("-s gone", "cannot read gone")],
)
def test_gromacs_declines(planned, water, options, said):
    with pytest.raises(Declined, match=said):
        planned(f"gmx mdrun {options}", folder=water)


@pytest.fixture
def lammps(planned, tmp_path):
    """With a release that has these packages."""

    def lammps(text, arguments="-in in", packages="OPT OPENMP", files=(), **job):
        help_text = f"Installed packages:\\n\\n{packages}\\n\\nList of"
        (tmp_path / "lmp").write_text(f"#!/bin/sh\nprintf '{help_text}'")
        (tmp_path / "lmp").chmod(0o755)
        return planned(f"./lmp {arguments}", files={"in": text, **dict(files)}, **job)

    return lammps


def test_lammps_has_threads_only_with_their_package(lammps):
    job = lammps(LIQUID)
    threaded = [each for each in job.configurations() if each["layout"] != "given"]
    assert {each["styles"] for each in threaded} == {"omp"}
    assert {"layout", "styles"}.isdisjoint(lammps(LIQUID, packages="KSPACE").knobs)
    own = lammps(LIQUID, "-sf omp -pk omp 2 -in in", tasks=4, threads=2, cpus_per_task=2)
    assert own.real(layout="2x4").arguments == ["-sf", "omp", "-in", "in"]


def test_lammps_follows_variables_and_includes(lammps, tmp_path):
    text = LIQUID.replace("run           ${steps}", "variable n equal 2*${steps}\ninclude runs")
    runs = "run $n # run 7\nreset_timestep 0\nrun &\n ${steps}\n"
    job = lammps(text, "-var cells 20", files={"runs": runs}, stdin=tmp_path / "in")
    assert (job.plan.total, job.plan.fields["atoms"]) == (1500, 32000)
    assert job.trial_input().count("fix hpctune_step") == 2
    assert "neighbor 0.6 bin" in job.trial_input(skin_factor=2)
    real = job.real(skin_factor=2)
    assert real.arguments == ["-var", "cells", "20", "-in", str(real.input_copy)]
    edited = runs.replace("run $", "neighbor 0.6 bin\nrun $").replace(
        "run &", "neighbor 0.6 bin\nrun &"
    )
    assert real.input_copy.read_text() == text.replace("include runs", edited + "\n")
    assert (tmp_path / "in").read_text() == text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("check yes", "check no"),
        ("every 1", "every 10"),
        ("delay 0", ""),
        ("atomic", "full"),
        ("all nve", "all deposit 10 0 100 1"),
        ("thermo ", "compute 1 all rdf 100 cutoff 2.7\nthermo "),
        ("write_restart", "jump SELF\n#"),
    ],
)
def test_the_skin_changes_only_where_that_is_safe(lammps, old, new):
    assert "skin_factor" not in lammps(LIQUID.replace(old, new)).knobs


def test_a_lammps_timeout_is_shortened_or_the_job_is_declined(lammps):
    job = lammps("timer timeout ${t} every 10\n" + LIQUID, "-in in -v t 0:10:00")
    assert "every 10\ntimer timeout 570\n" in job.real(spent=30).input_copy.read_text()
    assert job.real().input_copy is None
    with pytest.raises(Declined, match="cannot shorten"):
        lammps("include ${f}\n" + LIQUID, "-in in -v f limit", files={"limit": "timer timeout 60"})
    with pytest.raises(Declined, match="shell sbatch"):
        lammps("shell sbatch next.sh\n" + LIQUID)


def test_pools_divide_the_ranks_and_the_k_points(planned):
    job = planned("pw.x -inp si.in", {"si.in": SILICON}, cores=(48, 48), threads=1)
    assert (job.knobs["pools"], job.knobs["diagonalisation"]) == ([2, 4, 8, 16], [1, 16])
    assert {each["pools"] for each in job.configurations() if each["diagonalisation"] == 16} == {
        *("given", 2, 4)
    }
    assert "/scratch" not in job.trial_input()
    gamma = SILICON.replace("{automatic}\n 4 4 2 0 0 0", "gamma")
    assert "pools" not in planned("pw.x -in si.in", {"si.in": gamma}).knobs
    assert "layout" not in planned("pw.x -nk 8 -in si.in", {"si.in": SILICON}, threads=1).knobs


@pytest.mark.parametrize("setting", ["max_seconds=3.6d3", "restart_mode = 'restart'"])
def test_a_run_of_pw_that_is_continued_keeps_its_ranks_and_pools(planned, setting):
    job = planned("pw.x -in si.in", {"si.in": SILICON.replace("prefix", f"{setting}, prefix")})
    assert list(job.knobs) == ["allocator"]
    assert "restart" not in job.trial_input()
    if copy := job.real(spent=100).input_copy:
        assert "outdir='/scratch/me', max_seconds = 3500, prefix" in copy.read_text()
    assert bool(copy) == ("max_seconds" in setting)


def test_a_cp2k_trial_is_a_project_of_its_own(planned):
    files = {"a.inp": WATER, "forces.inc": FORCES, "water-RESTART.wfn": "x"}
    job = planned("cp2k.psmp -o a.out a.inp", files, cores=(16,))
    assert job.trial().endswith("cp2k.psmp hpctune-trial.in")
    assert "PROJECT water" not in job.trial_input()
    assert "&DFT\n    WFN_RESTART_FILE_NAME water-RESTART.wfn" in job.trial_input()
    assert job.plan.fields["atoms"] == 2
    real = job.real(spent=60, fft_plan="MEASURE")
    assert real.arguments == ["-o", "a.out", str(real.input_copy)]
    expected = WATER.replace("&GLOBAL", "&GLOBAL\n  FFTW_PLAN_TYPE MEASURE", 1)
    assert real.input_copy.read_text() == expected.replace("${TIME}", "3540")
    assert planned("cp2k.popt a.inp", tasks=4).knobs["layout"] == ["8x1"]
    with pytest.raises(Declined, match="cannot be read from gone"):
        planned("cp2k.psmp -i gone.inp")


def test_any_program_keeps_its_tasks_and_threads(planned):
    job = planned("./a.out", tasks=2, threads=4, env={"GLIBC_TUNABLES": "glibc.rtld.nns=2"})
    assert list(job.knobs) == ["allocator", "task_binding", "thread_binding", "waiting"]
    for configuration in job.configurations():
        real = job.real(**configuration)
        assert real.layout is None
        assert real.env.keys().isdisjoint({"OMP_NUM_THREADS", "OMP_SCHEDULE"})
        assert real.env.get("GLIBC_TUNABLES", "glibc.rtld.nns=2:").startswith("glibc.rtld.nns=2:")


def test_any_program_has_only_the_knobs_that_can_matter(planned):
    serial = {"executable": Path(shutil.which("sleep")), "launcher": ""}
    assert list(planned("sleep 1", **serial).knobs) == ["allocator"]
    with pytest.raises(Declined, match="no knob"):
        planned("sleep 1", env={"LD_PRELOAD": "libjemalloc.so"}, **serial)


def test_the_tasks_of_an_array_have_like_inputs(planned):
    def fields(line, task):
        return planned(line, env={"SLURM_ARRAY_TASK_ID": task}).plan.fields

    assert fields("./a -n 50 --seed 991 7 in7", "7") == fields("./a -n 50 --seed 2 80 in80", "80")
    assert fields("./a -n 50", "1") != fields("./a -n 5000", "1")
