"""Ordinary jobs for `hpctune tune` on two cores: the four codes, and three with no recipe.

They need Debian's packages of the codes, and openfoam, openfoam-examples and mrbayes.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import codes

ENV = os.environ | {
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "WM_PROJECT_DIR": "/usr/share/openfoam",
}
_DOCS = Path("/usr/share/doc")


def _code(name: str, size: int | None, folder: Path, steps: int) -> list[str]:
    return ["mpirun.openmpi", "-np", "2", *codes.stage(name, folder, size, steps)]


def _openfoam(folder: Path, steps: int) -> list[str]:
    """The lid-driven cavity of its tutorial, with 100 by 100 cells."""
    tutorial = _DOCS / "openfoam-examples/examples/incompressible/icoFoam/cavity/cavity"
    shutil.copytree(tutorial, folder, dirs_exist_ok=True)
    mesh, control = folder / "system/blockMeshDict", folder / "system/controlDict"
    mesh.write_text(mesh.read_text().replace("(20 20 1)", "(100 100 1)"))
    for key, value in {"deltaT": 0.001, "endTime": steps / 1000, "writeInterval": 5000}.items():
        control.write_text(re.sub(f"(?m)^{key} .*", f"{key} {value};", control.read_text()))
    subprocess.run(["blockMesh"], cwd=folder, env=ENV, check=True, capture_output=True)
    return ["icoFoam"]


def _mrbayes(folder: Path, steps: int) -> list[str]:
    """The primates of its tutorial."""
    shutil.copy(_DOCS / "mrbayes/examples/primates.nex", folder)
    (folder / "run.nex").write_text(
        "#NEXUS\nbegin mrbayes;\nset autoclose=yes nowarn=yes seed=1 swapseed=1;\n"
        f"execute primates.nex;\nlset nst=6 rates=invgamma;\nmcmc ngen={steps};\nquit;\nend;\n"
    )
    return ["mb", "run.nex"]


def _numpy(folder: Path, steps: int) -> list[str]:
    shutil.copy(Path(__file__).parent / "programs/cooling.py", folder)
    return [sys.executable, "cooling.py", str(steps)]


@dataclass(frozen=True)
class Job:
    write: Callable[[Path, int], list[str]]
    steps_a_minute: int  # roughly

    def stage(self, folder: Path, minutes: float) -> list[str]:
        """Writes its input, and returns its line."""
        folder.mkdir(parents=True)
        return self.write(folder, max(round(self.steps_a_minute * minutes), 1))


JOBS = {
    "gromacs": Job(partial(_code, "gromacs", None), 20_000),
    "lammps": Job(partial(_code, "lammps", None), 35_000),
    "espresso": Job(partial(_code, "espresso", None), 20),
    "cp2k": Job(partial(_code, "cp2k", None), 10),
    "openfoam": Job(_openfoam, 2_000),
    "mrbayes": Job(_mrbayes, 100_000),
    "numpy": Job(_numpy, 20_000),
}
