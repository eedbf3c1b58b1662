"""Turns Ctrl-C, SIGTERM, a closed terminal and Slurm's warning into a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

WARNINGS = (signal.SIGUSR1, signal.SIGUSR2)  # what users name in `sbatch --signal`


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Yields a list that receives the number of each such signal."""
    received: list[int] = []
    if not _gets_signals():
        yield received
        return
    numbers = [signal.SIGINT, signal.SIGTERM, *WARNINGS]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def raising_on_interrupt() -> Iterator[None]:
    """Inside `noting_signals`: Ctrl-C ends the block with KeyboardInterrupt, and is noted too."""
    if not _gets_signals():
        yield
        return
    noting = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, noting)
    except KeyboardInterrupt:
        signal.raise_signal(signal.SIGINT)
        raise


def _gets_signals() -> bool:
    return threading.current_thread() is threading.main_thread()
