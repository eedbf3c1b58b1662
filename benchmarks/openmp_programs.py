"""The programs that `threads_speed.py` times. Each takes about a second on two idle cores.

They need Debian's gromacs, graphicsmagick, fasttree, libopenblas0-openmp and libopenmpi-dev.
"""

import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import codes
from openmp import OPENBLAS, PROGRAMS, build, compilers

_KERNEL_STEPS = {
    "compute": 200,
    "memory": 600,
    "barriers": 40_000,
    "imbalanced": 4000,
    "tiny": 200_000,
    "mixed": 110,
}
_TWO_RANKS = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "-np", "2"]
_NO_FILES = ["-noconfout", "-nobackup", "-notunepme"]


@dataclass(frozen=True)
class Program:
    name: str
    words: Sequence[str]
    steps: int = 0  # a last argument, if the program takes one
    check_options: Sequence[str] | None = ()  # None if no two runs print the same
    is_hybrid: bool = False  # then each rank has a full team, and is the other's load
    is_one_region: bool = False  # then its team never shrinks

    def command(self, scale: float = 1) -> list[str]:
        return [*self.words, *([str(max(1, round(self.steps * scale)))] if self.steps else [])]


def own_programs(folder: Path) -> list[Program]:
    programs = []
    for compiler in compilers():
        kernels = build(compiler, "kernels", folder)
        names = _KERNEL_STEPS if compiler == "gcc" else ("barriers", "mixed")
        for name in names:
            title, steps = f"{name} ({compiler})", _KERNEL_STEPS[name]
            programs.append(
                Program(title, [kernels, name], steps, is_one_region=name == "barriers")
            )
        pipeline = build(compiler, "pipeline", folder)
        programs.append(
            Program(f"pipeline ({compiler})", [pipeline, "one"], 700, is_one_region=True)
        )
        if compiler == "gcc":
            programs.append(Program("pipeline, regions", [pipeline, "many"], 700))
    hybrid = [*_TWO_RANKS, build("mpicc.openmpi", "hybrid", folder)]
    return [*programs, Program("halos, 2 ranks", hybrid, 1000, is_hybrid=True)]


def real_programs(folder: Path) -> list[Program]:
    """They run in `folder`."""
    assert OPENBLAS, "libopenblas0-openmp is not installed"
    linking = [str(OPENBLAS), f"-Wl,-rpath,{OPENBLAS.parent}"]
    gromacs = [*codes.stage("gromacs", folder), *_NO_FILES]
    picture = "convert -size 1600x1600 gradient:red-blue -swirl 200 -blur 0x6 -median 2 ppm:-"
    tree = ["fasttreeMP", "-quiet", "-nopr", "-nt", str(_alignment(folder))]
    return [
        Program("OpenBLAS LU", [build("gcc", "factorise", folder, linking)], 200),
        Program("KMeans", [sys.executable, str(PROGRAMS / "kmeans.py")], 12),
        Program("GraphicsMagick", ["gm", *picture.split()]),
        Program("FastTree", tree),
        Program("GROMACS", ["gmx", *gromacs[1:], "-ntmpi", "1", "-nsteps"], 400, None),
        Program("GROMACS, 2 ranks", [*_TWO_RANKS, *gromacs, "-nsteps"], 200, None, True),
    ]


def _alignment(folder: Path) -> Path:
    """Each sequence is an earlier one with a few mutations."""
    generator = random.Random(0)
    sequences = [generator.choices("ACGT", k=600)]
    while len(sequences) < 120:
        parent = generator.choice(sequences)
        sequences.append([generator.choice([base] * 80 + list("ACGT")) for base in parent])
    path = folder / "alignment.fasta"
    path.write_text("".join(f">s{i}\n{''.join(bases)}\n" for i, bases in enumerate(sequences)))
    return path
