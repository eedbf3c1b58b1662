"""Replays the seeds and the past crashes of fuzz/c under the sanitizers."""

import os
import subprocess
from pathlib import Path

from fuzz.c_seeds import SEEDS, write_seeds

from support import ROOT, require

FUZZ = ROOT / "fuzz/c"
OF_THE_PLUGIN = ("answer", "options")


def replay(targets, folder):
    building = ["programs", "CC=gcc", "ENGINE=", f"BUILD={folder}", f"TARGETS={' '.join(targets)}"]
    subprocess.run(["make", "-sC", FUZZ, *building], check=True)
    for target in targets:
        write_seeds(target, folder / "seeds" / target)
        seeds, crashes = (
            sorted(at.glob(f"{target}/*")) for at in (folder / "seeds", FUZZ / "crashes")
        )
        done = subprocess.run(
            ["setarch", os.uname().machine, "-R", folder / target, *seeds, *crashes],
            cwd=folder,
            capture_output=True,
            errors="replace",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        # A seed that is refused would leave the fuzzer at the door.
        lines = done.stdout.splitlines()
        assert lines[: len(seeds)] == [f"accepted {seed}" for seed in seeds]
        assert len(lines) == len(seeds) + len(crashes)


def test_the_libraries(tmp_path):
    targets = sorted(path.stem for path in FUZZ.glob("targets/*.c"))
    assert targets == sorted(SEEDS)
    replay([target for target in targets if target not in OF_THE_PLUGIN], tmp_path)


def test_the_plugin(tmp_path):
    require(Path("/usr/include/slurm/spank.h").exists(), "Slurm's headers are not installed")
    replay(OF_THE_PLUGIN, tmp_path)
