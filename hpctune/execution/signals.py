"""Turns Ctrl-C, SIGTERM, a closed terminal and Slurm's warning into a request to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

WARNINGS = (signal.SIGUSR1, signal.SIGUSR2)  # what users name in `sbatch --signal`


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Yields a list that receives the number of each such signal."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM, *WARNINGS]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
