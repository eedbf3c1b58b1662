"""The step executor's process on each node. It runs the trials that begin there."""

import os
import queue
import sys
import threading
from contextlib import closing
from typing import Any

from hpctune.errors import HpctuneError
from hpctune.execution import wire
from hpctune.execution.local import LocalPool
from hpctune.execution.trial import Worker
from hpctune.machine import node_type
from hpctune.signals import noting_signals

_SIGNAL_CHECK_SECONDS = 0.25


def main() -> None:
    node = os.environ["SLURMD_NODENAME"]
    orders: queue.Queue[Any] = queue.Queue()

    def listen() -> None:
        # Not sys.stdin, whose lock this thread would hold when Python exits.
        with open(0, "rb", closefd=False) as lines:
            for _, order in wire.receive(lines, {node, wire.EVERY_NODE}.__contains__):
                orders.put(order)
        orders.put(None)

    def tell(kind: str, content: object) -> None:
        wire.send(sys.stdout.buffer, node, (kind, content))

    threading.Thread(target=listen, daemon=True).start()
    with noting_signals() as signals:
        worker = Worker(node, node_type(), int(os.environ["SLURM_CPUS_ON_NODE"]))
        tell("ready", (worker, int(os.environ["SLURM_STEP_ID"])))
        if not (work := orders.get()):
            return
        assignment, env = work
        with closing(LocalPool(assignment, 1, env)) as pool:
            is_busy = False
            while not signals:
                try:
                    if is_busy and orders.empty():
                        finished = pool.wait(_SIGNAL_CHECK_SECONDS)
                        if finished and not signals:
                            is_busy = False
                            tell("outcome", finished[1])
                    elif isinstance(order := orders.get(timeout=_SIGNAL_CHECK_SECONDS), float):
                        pool.cut(0, order)
                    elif order:
                        pool.start(0, order)
                        is_busy = True
                    else:
                        return
                except queue.Empty:
                    continue
                except HpctuneError as error:
                    is_busy = False
                    if not signals:
                        tell("error", error)
            tell("signal", signals[0])


if __name__ == "__main__":
    main()
