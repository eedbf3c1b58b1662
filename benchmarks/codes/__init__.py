"""Ordinary inputs for GROMACS, LAMMPS, Quantum ESPRESSO and CP2K, as Debian builds them.

    python benchmarks/codes CODE FOLDER [SIZE [LENGTH]]

writes one into FOLDER, and prints the program's line.
"""

import gzip
import itertools
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
_SILICON = "/usr/share/doc/quantum-espresso/examples/EPW/sic/pp/Si.pz-vbc.UPF.gz"


def _write(folder: Path, name: str, **values: object) -> None:
    text = (HERE / name).read_text()
    for key, value in values.items():
        text = text.replace(f"@{key.upper()}@", str(value))
    (folder / name).write_text(text)


def _gromacs(folder: Path, size: int, length: int) -> None:
    """648 x size³ atoms of water, for `length` steps."""
    _write(folder, "water.mdp", length=length)
    _write(folder, "water.top", molecules=216 * size**3)
    for step in (
        f"genconf -f /usr/share/gromacs/top/spc216.gro -nbox {size} {size} {size} -o water.gro",
        "grompp -f water.mdp -c water.gro -p water.top -o md.tpr",
    ):
        subprocess.run(["gmx", *step.split()], cwd=folder, check=True, capture_output=True)


def _liquid(folder: Path, size: int, length: int) -> None:
    """4 x size³ atoms, for `length` steps."""
    _write(folder, "in.liquid", size=size, length=length)


def _copper(folder: Path, size: int, length: int) -> None:
    """4 x size³ atoms, for `length` steps. It prints only every 1,000th."""
    _write(folder, "in.copper", size=size, length=length)
    shutil.copy("/usr/share/lammps/potentials/Cu_u3.eam", folder)


def _espresso(folder: Path, size: int, length: int) -> None:
    """2 x size atoms of silicon and 32 k-points: `length` steps of dynamics, or one SCF for 0."""
    half = 5.43 / 2
    vectors = [(0, half * size, half * size), (half, 0, half), (half, half, 0)]
    atoms = [
        (offset, offset + half * cell, offset + half * cell)
        for cell in range(size)
        for offset in (0.03 * cell, half / 2 + 0.05)  # displaced, so that they move
    ]
    _write(
        folder,
        "silicon.in",
        calculation="md" if length else "scf",
        steps=max(length, 1),
        atoms=len(atoms),
        cell="\n".join("  {:.4f} {:.4f} {:.4f}".format(*vector) for vector in vectors),
        positions="\n".join("  Si {:.4f} {:.4f} {:.4f}".format(*atom) for atom in atoms),
    )
    (folder / "Si.pz-vbc.UPF").write_bytes(gzip.decompress(Path(_SILICON).read_bytes()))


def _cp2k(folder: Path, size: int, length: int) -> None:
    """size³ molecules of water with DFT, for `length` steps of dynamics."""
    spacing = 3.1 if size > 1 else 5.0
    molecule = [("O", 0, 0, 0), ("H", 0.96, 0, 0), ("H", -0.24, 0.93, 0)]
    positions = [
        f"      {kind} {x + i * spacing:.3f} {y + j * spacing:.3f} {z + k * spacing:.3f}"
        for i, j, k in itertools.product(range(size), repeat=3)
        for kind, x, y, z in molecule
    ]
    edges = " ".join([f"{size * spacing:.2f}"] * 3)
    _write(folder, "water.inp", length=length, edges=edges, positions="\n".join(positions))


@dataclass(frozen=True)
class Code:
    line: str  # the program and its arguments, without a launcher
    write: Callable[[Path, int, int], None]
    size: int
    length: int


CODES = {
    "gromacs": Code("gmx_mpi mdrun -deffnm md", _gromacs, 2, 5000),
    "lammps": Code("lmp -in in.liquid", _liquid, 12, 5000),
    "lammps-eam": Code("lmp -in in.copper", _copper, 10, 3000),
    "espresso": Code("pw.x -in silicon.in", _espresso, 2, 3),
    "cp2k": Code("cp2k.psmp -i water.inp -o water.out", _cp2k, 2, 5),
}


def stage(name: str, folder: Path, size: int | None = None, length: int | None = None) -> list[str]:
    """Write the input into `folder`. Returns the program and its arguments, to run there."""
    code = CODES[name]
    folder.mkdir(parents=True, exist_ok=True)
    code.write(folder, size or code.size, code.length if length is None else length)
    return code.line.split()
