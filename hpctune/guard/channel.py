"""What the worker tells the guard, which alone starts the user's command.

A message is its kind and its length, as two 32-bit numbers, and then texts that NULs separate.

    L  Show my messages from now on, and wait without limit, or under `tune` for this many seconds.
       The guard replies with the job's soft limits, since it has raised mine.
    R  Remove this folder when I have ended, in whatever way. Only under `tune`.
    B  When the command starts, start this one too, with the guard's process id as a last word. It
       is nobody's child, and can write to the log. Only under `tune`.
    A  If I fail or am stopped by a warning, ask another worker for the untuned command. It finds
       the seconds so far in HPCTUNE_SPENT. Only under `tune`.
    E  Become this command. After S, in place of the command that has ended, with the same standard
       input. The guard refuses that if it has passed a signal on.
    S  Start this command beside me. The guard replies `PID ERRNO`, and when the command has ended
       `STATUS SECONDS CPU_SECONDS PEAK_BYTES`. Under `tune`, it may follow S as E does.
    C  Nobody reads this stream of the command any more.
    T  The command is being ended for its timeout.
    X  Print this, and exit with this status. After S, the command's status stands.
    F  I have failed, for this cause.

Before L or S, what the worker writes to stderr is held back, and dropped if it fails.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn

TUNED, UNRECORDED, UNTUNED = "tuned", "unrecorded", "untuned"


class TuningFailed(Exception):
    """An error that must not end the job, as an HpctuneError would."""


class Guard:
    def __init__(self, socket: int, log: int) -> None:
        """`log` is the job's stderr."""
        self._socket, self._log = socket, log
        for descriptor in (socket, log):
            os.set_inheritable(descriptor, False)

    def go_live(self, seconds: float = 0) -> None:
        """Under `tune`, silence for longer than `seconds` is then a hang. 0 is no limit."""
        self._send("L", [str(int(-(-min(seconds, 1e9) // 1)))])
        state.limits = [int(word) for word in self.reply()]
        os.dup2(self._log, 2)

    def remove_later(self, folder: "str | os.PathLike[str]") -> None:
        self._send("R", [os.path.abspath(folder)])

    def ask_again(self) -> None:
        self._send("A", [])

    def start_beside(self, words: "Sequence[str]") -> None:
        self._send("B", _command([*words, ""], {}, "/"))

    def exec(
        self, words: "Sequence[str]", changes: "Mapping[str, str | None]", folder: str = ""
    ) -> "NoReturn":
        """`changes` are to the job's environment, in which None unsets a variable."""
        self._send("E", _command(words, changes, folder))
        os._exit(0)

    def start(
        self,
        words: "Sequence[str]",
        changes: "Mapping[str, str | None]",
        folder: str,
        pipes: "Sequence[int]" = (),
    ) -> int:
        """Returns its process id. `pipes` are inlets for stdout and stderr, then outlets."""
        self._send("S", _command(words, changes, folder), pipes)
        pid, error = map(int, self.reply())
        if error:
            raise OSError(error, os.strerror(error))
        state.has_started = True
        os.dup2(self._log, 2)
        return pid

    def wait(self) -> tuple[int, float, float, int]:
        status, seconds, cpu_seconds, peak = self.reply()
        return int(status), float(seconds), float(cpu_seconds), int(peak)

    def close_stream(self, stream: int) -> None:
        self._send("C", [str(stream)])

    def time_out(self) -> None:
        self._send("T", [])

    def exit(self, status: int, output: bytes = b"") -> "NoReturn":
        self._write("X", b"%d\0%s" % (status, output))
        os._exit(0)

    def fail(self, cause: str) -> "NoReturn":
        """At once: cleaning up could remove files that the command is using."""
        try:
            self._write("F", cause.encode(errors="replace"))
        finally:
            os._exit(1)

    def reply(self) -> list[bytes]:
        line = b""
        while not line.endswith(b"\n"):
            if not (byte := os.read(self._socket, 1)):
                os._exit(1)
            line += byte
        return line.split()

    def _send(self, kind: str, texts: "Sequence[str]", pipes: "Sequence[int]" = ()) -> None:
        if any("\0" in text for text in texts):
            raise ValueError("embedded null byte")
        self._write(kind, b"".join(os.fsencode(text) + b"\0" for text in texts), pipes)

    def _write(self, kind: str, body: bytes, pipes: "Sequence[int]" = ()) -> None:
        message = b"".join(n.to_bytes(4, sys.byteorder) for n in (ord(kind), len(body))) + body
        if pipes:
            import socket

            with socket.socket(fileno=os.dup(self._socket)) as own:
                message = message[socket.send_fds(own, [message], pipes) :]
        while message:
            message = message[os.write(self._socket, message) :]


class _State:
    guard: Guard | None = None  # none without a C compiler, or with no process to spare
    attempt = TUNED  # after a failure, the guard asks for less
    has_started = False  # the command
    limits: "Sequence[int]" = ()  # the job's soft ones, by resource
    ignored: "Sequence[int]" = ()  # by the job, of the signals that Python ignores by itself


state = _State()


def _command(words: "Sequence[str]", changes: "Mapping[str, str | None]", folder: str) -> list[str]:
    settings = [name if value is None else f"{name}={value}" for name, value in changes.items()]
    return [folder, str(len(words)), *words, *settings]
