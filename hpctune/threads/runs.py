"""Runs the program under check, and collects what each run wrote."""

import glob
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hpctune.execution.processes.commands import Ended, Processes
from hpctune.launch.containers import container_variables
from hpctune.launch.threads.permissions import Permissions, encode
from hpctune.launch.threads.preload import preloading
from hpctune.threads.trace import Decision, read_trace


@dataclass(frozen=True)
class Program:
    arguments: Sequence[str]
    env: Mapping[str, str]
    stdin: Path | None = None
    files: Sequence[str] = ()  # paths or patterns


@dataclass(frozen=True)
class Run:
    ended: Ended
    outputs: dict[str, Path]  # valid until the next run, unless kept
    decisions: list[Decision]
    log: str


class Runner:
    def __init__(self, program: Program, processes: Processes, scratch: Path) -> None:
        self.count = 0
        self._program, self._processes, self._scratch = program, processes, scratch

    def run(self, policy: str, permissions: Permissions, timeout: float | None) -> Run:
        self.count += 1
        program, trace = self._program, self._scratch / "trace"
        shutil.rmtree(trace, ignore_errors=True)
        trace.mkdir()
        own = preloading(policy, encode(permissions), program.env) | {"HPCTUNE_TRACE": str(trace)}
        own["HPCTUNE_SUMMARY"] = ""  # its line would differ from run to run
        env = {**program.env, **own, **container_variables(own, program.env)}
        redirection = ["sh", "-c", 'exec "$@" < "$0"', str(program.stdin)] if program.stdin else []
        with noting_written(program.files) as written:
            ended = self._processes.run([*redirection, *program.arguments], Path(), env, timeout)
        outputs = {}
        for name in ("stdout", "stderr"):
            outputs[name] = self._scratch / name
            stream = getattr(self._processes, name)
            stream.seek(0)
            with outputs[name].open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        outputs |= {f"file {path}": path for path in written}
        return Run(ended, outputs, read_trace(trace), self._processes.log())

    def keep(self, run: Run) -> Run:
        outputs = {
            name: Path(shutil.copyfile(path, self._scratch / f"kept-{self.count}-{number}"))
            for number, (name, path) in enumerate(run.outputs.items())
        }
        return Run(run.ended, outputs, run.decisions, run.log)


def matching_files(pattern: str) -> list[Path]:
    literal = Path(pattern)
    if literal.is_dir():
        found = list(literal.rglob("*"))
    else:
        found = [literal, *map(Path, glob.glob(pattern, recursive=True))]  # noqa: PTH207
    return sorted({path for path in found if path.is_file()})


@contextmanager
def noting_written(patterns: Sequence[str]) -> Iterator[list[Path]]:
    """Note which files the run writes, so that an earlier run's file is not taken for one."""

    def changes() -> dict[Path, int]:
        moments = {}
        for path in (path for pattern in patterns for path in matching_files(pattern)):
            with suppress(FileNotFoundError):  # another job may share the folder
                moments[path] = path.stat().st_ctime_ns
        return moments

    before = changes()
    if before:  # File times move in steps: of a few milliseconds, or on Lustre of a second.
        time.sleep(0.02 if any(moment % 10**9 for moment in before.values()) else 1.02)
    written: list[Path] = []
    yield written
    written += sorted(path for path, moment in changes().items() if moment != before.get(path))
