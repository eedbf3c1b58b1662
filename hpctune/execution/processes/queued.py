"""Stands in for the srun, salloc or sbatch of a trial's command, so that the queue is not timed.

    python -m hpctune.execution.processes.queued FOLDER LAUNCHER ARGUMENTS...

It leaves the meter's records in FOLDER. sbatch returns only once its job has ended.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from hpctune.errors import HpctuneError
from hpctune.execution.processes import meter
from hpctune.machine import inherited_environment
from hpctune.slurm.backend import Unanswered, with_retries
from hpctune.slurm.commands import ask
from hpctune.slurm.sbatch_line import directive_lines, parse_sbatch_line, read_script
from hpctune.spec.scripts.launcher_line import split_options

_ENDED = re.compile(
    r"BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|\w*FAIL\w*|OUT_OF_MEMORY|PREEMPTED|TIMEOUT"
)
_DROPPED = ("-W", "--wait", "-Q", "--quiet")  # they would hold back the job's id
_POLL_SECONDS, _LONGEST_PAUSE, _OUTAGE_SECONDS = 0.25, 30.0, 600.0
# The job's script starts itself again under the meter, and notes where its output goes.
_METERING = """\
if [ -z "${{_HPCTUNE_METERED-}}" ]; then
  command -p readlink /proc/$$/fd/1 /proc/$$/fd/2 | command -p cat >>{outputs} || :
  _HPCTUNE_METERED=1 exec {meter} "$0" "$@"
fi; unset _HPCTUNE_METERED"""
_stops: list[int] = []


def run_step(folder: str, launcher: str, words: list[str]) -> int:
    options, command = split_options(launcher, words)
    flat = [word for option in options for word in option]
    if not command or "--multi-prog" in flat:
        os.execvp(launcher, [launcher, *words])
    return meter.launch(folder, ".", [launcher, *flat], command, True, _process_start())


def run_job(folder: str, sbatch: str, words: list[str]) -> int:
    began, line = _process_start(), parse_sbatch_line(words)
    if {"--help", "-h", "--version", "-V", "--usage", "--test-only"} & set(line.options):
        os.execvp(sbatch, [sbatch, *words])
    script, name, path = read_script(line)
    records = Path(folder, os.urandom(8).hex())
    (copy := Path(f"{records}.script", name)).parent.mkdir(parents=True)
    records.mkdir()
    outputs, queued = copy.parent / ".outputs", Path(f"{records}{meter.QUEUED}")
    queued.touch()
    try:
        copy.write_bytes(os.fsencode(metered := _metered(script, records, outputs)))
        options = [word for word in line.options if word not in _DROPPED]
        target = str(path if path and metered == script else copy)
        submitted = subprocess.run(
            [sbatch, *options, "--parsable", target, *line.arguments],
            stdout=subprocess.PIPE,
            text=True,
            env=inherited_environment(),
            preexec_fn=_ignore_sigterm,
        )
        if submitted.returncode:
            return submitted.returncode
        job, _, cluster = (printed := submitted.stdout.split()[-1]).partition(";")
        print(printed if "--parsable" in options else f"Submitted batch job {job}", flush=True)
        rows = _await_job(job, [f"--clusters={cluster}"] * bool(cluster), records, queued)
    finally:
        queued.unlink(missing_ok=True)
    _copy_output(outputs)
    unseen = (0.0, 0, -1, 0.0, None, "", "the job's tasks were not measured")
    tasks = meter.read(str(records)) or [(seconds, *unseen) for _, seconds in rows]
    meter.summarise(str(records), began, time.monotonic(), tasks)
    for state in sorted({state for state, _ in rows} - {"COMPLETED"}):
        raise HpctuneError(f"job {job} has ended as {state}")
    return 0


def _metered(script: str, records: Path, outputs: Path) -> str:
    """Any other script is timed by Slurm, in whole seconds."""
    first, *lines = script.split("\n")
    # A script may ask scontrol where it is, which a copy would not be.
    if not re.match(r"#!.*\b(ba|da|k|z)?sh\b", first) or "scontrol show job" in script:
        return script
    header = directive_lines(lines)
    metering = _METERING.format(
        outputs=shlex.quote(str(outputs)), meter=shlex.join(meter.task_words(str(records), True))
    )
    return "\n".join([first, *header, metering, *lines[len(header) :]])


def _await_job(
    job: str, cluster: list[str], records: Path, queued: Path
) -> list[tuple[str, float]]:
    """The state and run time of each of its parts. If this is stopped, the job is cancelled."""
    began, due, seen = time.monotonic(), 0.0, 0
    try:
        while True:
            if _stops:
                sys.exit(128 + _stops[0])
            if seen != (seen := len(list(records.iterdir()))):  # a script has ended
                began, due = time.monotonic(), 0
            if (now := time.monotonic()) >= due:
                due = now + min(max((now - began) / 20, 2 * _POLL_SECONDS), _LONGEST_PAUSE)
                rows = with_retries(lambda: _states(job, cluster), _OUTAGE_SECONDS)
                if all(_ENDED.fullmatch(state) for state, _ in rows):
                    return rows
                if any(state == "RUNNING" for state, _ in rows):
                    queued.unlink(missing_ok=True)
                else:
                    queued.touch()
            time.sleep(_POLL_SECONDS)
    except BaseException:
        subprocess.run(["scancel", *cluster, job], preexec_fn=_ignore_sigterm)
        raise


def _states(job: str, cluster: list[str]) -> list[tuple[str, float]]:
    listed = ask("squeue", *cluster, "--noheader", f"--jobs={job}", "--states=all", "-o", "%T %M")
    rows = re.findall(r"(?m)^([A-Z_]+) (?:(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)|\S*)$", listed)
    if not rows:
        raise Unanswered(f"squeue does not list job {job}")
    units = (86400, 3600, 60, 1)
    return [
        (s, sum(int(n or 0) * unit for n, unit in zip(t, units, strict=True))) for s, *t in rows
    ]


def _copy_output(outputs: Path) -> None:
    """For metrics and the log. Not to stdout, from which a script may read the job's id."""
    with suppress(OSError):
        for path in map(Path, dict.fromkeys(os.fsdecode(outputs.read_bytes()).splitlines())):
            if path.is_file():
                with path.open("rb") as file:
                    shutil.copyfileobj(file, sys.stderr.buffer)


def _ignore_sigterm() -> None:
    """A trial's processes are ended all at once, and no job may be left behind."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _process_start() -> float:
    """On the clock of `time.monotonic`."""
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.monotonic() - age


def main(folder: str, launcher: str, *words: str) -> None:
    if not shutil.which(launcher):
        print(f"{launcher}: command not found", file=sys.stderr)
        sys.exit(127)
    if Path(launcher).name != "sbatch":
        meter.exit_like(run_step(folder, launcher, list(words)))
    signal.signal(signal.SIGTERM, lambda number, _: _stops.append(number))
    try:
        sys.exit(run_job(folder, launcher, list(words)))
    except HpctuneError as error:
        sys.exit(f"hpctune: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
