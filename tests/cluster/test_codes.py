"""Job scripts for the four real codes leave the same behind, tuned or not."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, require

sys.path.append(str(ROOT / "benchmarks"))
from codes import stage

MODULES = Path("/usr/share/modules/init/bash")
HEADER = f"""\
#!/bin/bash
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task=CPUS --time=60
source {MODULES}
module use "$SLURM_SUBMIT_DIR/modules"
module load codes
set -euo pipefail
export OMP_NUM_THREADS=2 SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
cd "$SLURM_SUBMIT_DIR/$1"
echo began >> calls
"""
MODULE = """\
#%Module
prepend-path PATH [file dirname $ModulesCurrentModulefile]/../bin
setenv SLURM_MPI_TYPE pmix
setenv OMPI_MCA_mpi_yield_when_idle 1
setenv OMP_WAIT_POLICY passive
setenv MALLOC_TOP_PAD_ 131072
"""
# Notes each run. It also holds back the lines of trials with the script's own two threads, so
# that the real run gets another layout unless this machine is very busy.
WRAPPER = r"""#!/bin/bash
real=/usr/bin/${0##*/}
case " $* " in
  *" -h "* | *" -quiet "*) exec $real "$@" ;;
  *hpctune-trial*) [[ $OMP_NUM_THREADS = 2 ]] || exec $real "$@" ;;
  *) [[ ${PMIX_RANK:-0} != 0 ]] || echo "${0##*/} $OMP_NUM_THREADS" >> calls; exec $real "$@" ;;
esac
$real "$@" 2>&1 | tr '\r' '\n' | while IFS= read -r line; do
  case $line in *"step "[0-9]* | *"total energy  "* | *" OT "*E[+-]*) sleep 0.6 ;; esac
  echo "$line"
done
"""


class Both:
    """One job, in the folders `plain` and `tuned`."""

    def __init__(self, user, program, code, size, length):
        require(shutil.which(program) and MODULES.exists(), f"{program} or module is missing")
        self.user, self.plain, self.tuned = user, user.folder / "plain", user.folder / "tuned"
        stage(code, self.plain, size, length)
        for folder, name, text in [("modules", "codes", MODULE), ("bin", program, WRAPPER)]:
            (user.folder / folder).mkdir()
            (user.folder / folder / name).write_text(text)
            (user.folder / folder / name).chmod(0o755)

    def edit(self, name, old, new, as_name=None):
        text = (self.plain / name).read_text()
        assert old in text
        (self.plain / (as_name or name)).write_text(text.replace(old, new))

    def run(self, body, cpus):
        """The script starts its program twice. Returns hpctune's messages."""
        user = self.user
        shutil.copytree(self.plain, self.tuned)
        subprocess.run(["chown", "-R", "nobody", self.plain, self.tuned], check=True)
        user.write(HEADER.replace("=CPUS", f"={cpus}") + body + "echo ended >> calls\n", "job.sh")
        tune = ["hpctune", "sbatch", "--tune", "--spend=150s", "--kb=kb.h5", "--"]
        for name, submit in [("plain", ["sbatch"]), ("tuned", tune)]:
            env = {"SUBMIT": " ".join([*submit, "--open-mode=append", f"--output={name}.out"])}
            user.shell(*env["SUBMIT"].split(), "job.sh", name, env=env)
            user.cluster.wait_until(lambda: not user.cluster("squeue", "-h"), seconds=400)
        trials = json.loads(user("export", "kb.h5").stdout)
        assert len({trial["knobs"]["layout"] for trial in trials}) == 2
        assert {trial["status"] for trial in trials} <= {"ok", "pruned"}
        assert files_in(self.tuned) == files_in(self.plain)
        plain, tuned = (re.split(r"\n", text.strip()) for text in self.texts("calls"))
        assert plain[-1] == "ended"
        assert [line.split()[0] for line in tuned] == [line.split()[0] for line in plain]
        said = [line for line in user.lines("tuned.out") if line.startswith("hpctune: ")]
        # Each tuned line says what won, or that it runs untuned, and its program gets just that.
        verdicts = re.findall(r"x1(?: \w+=\S+)* won|running untuned", "\n".join(said))
        runs = [line.split()[1] for line in tuned if " " in line][-len(verdicts) :]
        assert runs == ["1" if "won" in verdict else "2" for verdict in verdicts]
        assert len(verdicts) == 2
        return "\n".join(said)

    def texts(self, name):
        return [(folder / name).read_text() for folder in (self.plain, self.tuned)]

    def agree(self, name, regex, tolerance):
        plain, tuned = (list(map(float, re.findall(regex, t, re.M))) for t in self.texts(name))
        assert plain
        assert tuned == pytest.approx(plain, rel=tolerance)
        return plain


def files_in(folder):
    return sorted(os.path.relpath(path, folder) for path in folder.rglob("*"))


def test_a_gromacs_chain_continues_from_its_checkpoint(user):
    job = Both(user, "gmx_mpi", "gromacs", size=2, length=120)
    said = job.run(
        r"""
[ -e md.cpt ] || gmx_mpi grompp -f water.mdp -c water.gro -p water.top -o part.tpr >grompp.log 2>&1
srun gmx_mpi mdrun -s part.tpr -deffnm md -cpi -nsteps 60 -maxh 0.9 -nstlist 20 -pin off \
  -ntomp $OMP_NUM_THREADS 2>&1 | tee -a mdrun.log
grep -q 'checkpoint, step 120' md.log || (cd .. && $SUBMIT job.sh "$1")
""",
        cpus=1,
    )
    log = job.texts("mdrun.log")[1]
    assert "in like jobs" in said
    assert 0.85 < float(re.search(r"mdrun .*-maxh (\S+)", log)[1]) < 0.9
    assert job.agree("md.log", r"Step +Time\n +(\d+)", 0) == [0, 60, 120]
    job.agree("md.log", r"(?s)      Potential.{61} *(\S+)", 1e-3)


def test_lammps_twice_in_turn_under_srun_and_mpirun(user):
    job = Both(user, "lmp", "lammps", size=5, length=60)
    job.edit("in.liquid", "neigh_modify  delay 0", "neigh_modify delay 2")
    job.run(
        """
srun lmp -sf opt < in.liquid > first.out
cat > in.more <<'END'
read_restart liquid.restart
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
neigh_modify delay 2
fix 1 all nve
dump 1 all atom 20 liquid.dump
dump_modify 1 append yes
run ${steps}
END
mpirun.openmpi -np $SLURM_NTASKS lmp -sf opt -var steps 40 -log more.log -in in.more |
  tail -n 30 > second.out
""",
        cpus=2,
    )
    assert job.agree("liquid.dump", r"TIMESTEP\n(\d+)", 0) == [0, 60, 80, 100]
    for name in ("log.lammps", "more.log"):
        job.agree(name, r"^ +\d+ +\S+ +(-\d\.\d+) ", 1e-7)


def test_espresso_from_standard_input_and_then_bands(user):
    job = Both(user, "pw.x", "espresso", size=1, length=0)
    job.edit("silicon.in", "4 4 4 1 1 1", "2 2 1 1 1 1")
    job.edit("silicon.in", "  outdir = './out'\n", "")
    job.edit("silicon.in", "'scf'", "'bands'", as_name="bands.in")
    said = job.run(
        """
export ESPRESSO_TMPDIR=./scratch
srun pw.x < silicon.in > scf.out
srun pw.x -in bands.in > bands.out
""",
        cpus=1,
    )
    assert "a calculation of bands" in said
    job.agree("scf.out", r"^! +total energy += +(\S+)", 1e-8)
    job.agree("bands.out", r"bands \(ev\):\s+(\S+)", 1e-3)


def test_cp2k_restarts_and_its_own_limit_is_shortened(user):
    job = Both(user, "cp2k.psmp", "cp2k", size=1, length=1)
    job.edit("water.inp", "CUTOFF 200", "CUTOFF 60")
    job.edit(
        "water.inp", "RUN_TYPE MD", "RUN_TYPE MD\n  WALLTIME 00:50:00\n  FFTW_PLAN_TYPE ESTIMATE"
    )
    said = job.run(
        """
srun cp2k.psmp -i water.inp -o water.out
cp water-1.restart first.restart
cp water.inp more.inp
printf '&EXT_RESTART\\n RESTART_FILE_NAME water-1.restart\\n&END\\n' >> more.inp
srun cp2k.psmp -o water.out more.inp
""",
        cpus=2,
    )
    assert "in like jobs" in said
    assert len(set(job.texts("water.inp"))) == 1
    assert 2800 < int(re.search(r'WALLTIME +"?(\d+)', job.texts("first.restart")[1])[1]) < 3000
    assert len(job.agree("water-1.ener", r"^ +\d+ +\S+ +\S+ +\S+ +(\S+)", 1e-6)) == 3
