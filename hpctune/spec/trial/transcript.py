"""What is kept of a trial: its command, its variables and a bounded part of its output."""

import zlib
from mmap import mmap

from msgspec import Struct

from hpctune.spec.files.decoration import undecorated
from hpctune.spec.files.limits import KEPT_END_BYTES, KEPT_START_BYTES
from hpctune.spec.trial.metrics import Metric


class Excerpt(Struct, frozen=True, omit_defaults=True, gc=False):
    """A stream, or else its first and last lines."""

    packed: bytes = b""
    gap_at: int = 0
    left_out: int = 0  # bytes

    @classmethod
    def of(cls, stream: bytes | mmap) -> "Excerpt":
        if len(stream) <= KEPT_START_BYTES + KEPT_END_BYTES:
            return cls(zlib.compress(stream[:]) if len(stream) else b"")
        start, end = stream[:KEPT_START_BYTES], stream[-KEPT_END_BYTES - 1 :]
        # Only whole lines, or a metric could be read from a part of its number.
        start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1]
        end = b"".join(end.splitlines(keepends=True)[1:])
        return cls(zlib.compress(start + end), len(start), len(stream) - len(start) - len(end))

    def parts(self) -> tuple[bytes, bytes]:
        """Before and after the gap. Raises zlib.error if it is damaged."""
        most = KEPT_START_BYTES + KEPT_END_BYTES
        text = zlib.decompressobj().decompress(self.packed, most)
        return text[: self.gap_at], text[self.gap_at :]

    def text(self) -> str:
        try:
            start, end = map(undecorated, self.parts())
        except zlib.error:
            return "[the stored output is damaged]\n"
        gap = f"[{self.left_out:,} bytes were not kept]\n" if self.left_out else ""
        return start.decode(errors="replace") + gap + end.decode(errors="replace")


class Transcript(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    command: str = ""  # for people to read; never run
    env: dict[str, str] = {}  # what `[env]` set. The rest is the user's, and may hold secrets
    streams: tuple[Excerpt, ...] = ()  # stdout and stderr, unless the output was not kept
    error: str = ""  # of a failure: the lines that tell why

    @property
    def output_bytes(self) -> int:
        return sum(len(stream.packed) for stream in self.streams)

    def read(self, metric: Metric) -> float | None:
        """What the whole output would give, if the kept part decides that. Raises Unreadable."""
        for stream in () if metric.file else self.streams:
            try:
                start, end = stream.parts()
            except zlib.error:
                return None
            if stream.left_out:
                part = {"first": start, "last": b"\n" + end}.get(metric.reduce)
                number = metric.read(part) if part else None
                # They differ if a match could reach across the gap.
                return number if number is not None and number == metric.read(start + end) else None
            if (number := metric.read(end)) is not None:
                return number
        return None
