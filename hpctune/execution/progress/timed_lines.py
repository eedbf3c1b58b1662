"""Runs a command once, and hands over each of its lines as it is printed."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from hpctune.execution.processes.commands import Ended, Processes, Watch
from hpctune.execution.progress.tails import Lines, Tail
from hpctune.execution.progress.unbuffering import unbuffered

_POLL_SECONDS = 0.01


def run_with_timed_lines(
    processes: Processes,
    arguments: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    timeout: float | None,
    see: Callable[[float, list[Lines]], bool],
    files: Sequence[Path] = (),
) -> Ended:
    """`see` gets the run time and the new lines of the output and the `files`, also when there are
    none. It returns whether to end the command, which then counts as a timeout."""
    tails = [Tail(processes.stdout), Tail(processes.stderr), *map(Tail, files)]

    def poll(now: float) -> float | None:
        is_done = see(now, [lines for tail in tails for lines in tail.read(now)])
        return None if is_done else _POLL_SECONDS

    watch = Watch(poll, has_terminal=True)
    ended = processes.run(arguments, folder, unbuffered(env, files), timeout, watch=watch)
    if not ended.timed_out:
        poll(ended.seconds)
    return ended
