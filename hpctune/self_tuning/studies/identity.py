"""Which jobs may use each other's trials, and where those are kept."""

import os
import re
import subprocess
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hpctune.exploration.revision import digest
from hpctune.knowledge.programs import Program, program_at
from hpctune.machine import node_type
from hpctune.self_tuning.command import UserCommand
from hpctune.self_tuning.launch_line.parts import CONTAINER
from hpctune.self_tuning.launch_line.rewriting import for_trials
from hpctune.self_tuning.misuse.messages import counted

_AFFECTS_SPEED = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|BLIS|MALLOC|UCX|MPICH|MPIR_CVAR|OMPI_MCA|I_MPI|GMX)_\w+"
    r"|GLIBC_TUNABLES|LD_PRELOAD|SLURM_(CPU_BIND|DISTRIBUTION|HINT|MPI_TYPE|JOB_PARTITION)"
)
# They differ from job to job, or the environment has their effect.
_INCIDENTAL = (
    *("-J", "--job-name", "--comment", "--nodelist", "--exclude", "--relative", "--input"),
    *("--host", "--H", "--hosts", "--hostfile", "--machinefile", "--f"),
    *("--export", "--x", "--genv", "--env"),
)
_LDD_SECONDS = 2
_HEADER_BYTES = 2**16


def default_kb(name: str) -> Path:
    data = os.environ.get("XDG_DATA_HOME", "")
    folder = Path(data) if data.startswith("/") else Path.home() / ".local/share"
    return folder / "hpctune" / f"{name}.h5"


def programs_of(command: UserCommand, known: Sequence[Program]) -> tuple[Program, ...]:
    """The executable, or the scripts with what they start. A known one is not read again."""
    if not (executable := command.job.executable):
        return ()
    found = command.invocations().programs or {command.job.program: executable}
    return tuple(program_at(word, path, node_type(), known) for word, path in found.items())


def digests_of(command: UserCommand, programs: Sequence[Program], recipe: str) -> dict[str, str]:
    """Of all that a job must have in common with another, apart from a like input."""
    job = command.job
    parts = {
        "recipe": recipe,
        "program": [job.name, sorted(each.digest for each in programs), list(_loaded(command))],
        "allocation": [node_type(), job.cores, job.threads_per_core, job.gpus, job.memory],
        "launcher": [
            [job.tasks, job.cpus_per_task, job.why_layout_is_fixed],
            [
                [part.name, [o.words for o in part.without(*_INCIDENTAL).options], part.operands]
                for part in for_trials(command.line).parts
                if part.name not in ("env", CONTAINER)
            ],
        ],
        "env": {name: value for name, value in job.env.items() if _AFFECTS_SPEED.fullmatch(name)},
    }
    return {name: digest(ascii(_sorted(content))) for name, content in parts.items()}


def kind_of(command: UserCommand) -> str:
    """What most often sets jobs apart, in words."""
    job = command.job
    scripts = [Path(word).name for word in command.invocations().programs if word != job.program]
    node = counted(max(job.cores), "CPU") + f" and {counted(job.gpus, 'GPU')}" * bool(job.gpus)
    text = " ".join(filter(None, [job.launcher, job.name, *scripts]))
    text += f", {counted(job.tasks, 'task')} on {counted(job.nodes, 'node')} of {node}"
    return text + f", OMP_NUM_THREADS={job.threads}" * bool(job.threads)


def _sorted(content: object) -> object:
    return sorted(content.items()) if isinstance(content, dict) else content


def _loaded(command: UserCommand) -> Iterator[tuple[str, int, int]]:
    """The image or the libraries, where most of a program may be.

    They are too large to read whole, but a build's or an image's own id stands near the start.
    """
    paths = list(command.job.container[-1:])
    if executable := command.job.executable:
        with suppress(OSError, subprocess.TimeoutExpired):
            listed = subprocess.run(
                ["ldd", executable],
                env=command.job.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_LDD_SECONDS,
            )
            paths += re.findall(r"=> (/.*) \(0x", listed.stdout)
    for path in map(Path, paths):
        with suppress(OSError), path.open("rb") as file:
            yield path.name, path.stat().st_size, zlib.crc32(file.read(_HEADER_BYTES))
