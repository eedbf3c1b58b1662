"""Commands that tell about a program or its input, such as `lmp -h`."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 2**16
PATIENCE = 30  # seconds
# Open MPI would start a daemon and open the network, even for a single process.
_ALONE = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}


class Probe(threading.Thread):
    """Runs beside the others, since each may take as long as MPI's start."""

    def __init__(self, words: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        super().__init__(daemon=True)
        self._words, self._folder, self._env = words, folder, env
        self._output = b""
        self.start()

    def output(self) -> str:
        """The start of its stdout and stderr. Empty if it cannot run."""
        self.join()
        return self._output.decode(errors="replace")

    def run(self) -> None:
        # Whatever MPI leaves when it is killed goes with this folder.
        with suppress(OSError), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            process = subprocess.Popen(
                self._words,
                cwd=self._folder,
                env={**self._env, **_ALONE, "TMPDIR": scratch},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
            with process:
                assert process.stdout
                timer = threading.Timer(PATIENCE, _kill, [process.pid])
                timer.start()
                self._output = process.stdout.read(MAX_BYTES)
                timer.cancel()
                _kill(process.pid)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
