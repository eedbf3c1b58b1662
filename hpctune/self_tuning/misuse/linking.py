"""What a program can do in parallel, as far as its file and its libraries tell."""

import re
import struct
import subprocess
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

_DYNAMIC_SYMBOLS = 11  # the type of that section
_LDD_SECONDS = 2
_OPENMP = re.compile(r"lib(gomp|i?omp5?|nvomp|craymp)\b")
_MPI = re.compile(r"lib(mpi|mpich|fmpich)")
_SERIAL = re.compile(r"lib(c|m|mvec|dl|rt|z|gcc_s|stdc\+\+|gfortran|quadmath|pthread)\.|ld-linux")
# With any of these, it may start threads or processes of its own, or load what does.
_STARTING = re.compile(
    r"pthread_create|thrd_create|_ZNSt6thread|v?fork|clone$|dlopen|system|exec"
    r"|popen|posix_spawn|_gfortran_(system|execute)"
)


class Linking:
    """Of a script, a static program or one in a container, nothing is known."""

    def __init__(self, executable: Path | None, env: Mapping[str, str]) -> None:
        self._executable, self._env = executable, env

    @cached_property
    def names(self) -> list[str]:
        """Of its dynamic symbols, and of the libraries that it names itself."""
        try:
            return _dynamic_names(self._executable) if self._executable else []
        except (OSError, struct.error, IndexError, OverflowError, MemoryError):
            return []

    @cached_property
    def libraries(self) -> list[str]:
        """All that it loads at its start. Empty if that is not known."""
        if not self.names:
            return []
        try:
            listed = subprocess.run(
                ["ldd", str(self._executable)],
                env=self._env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_LDD_SECONDS,
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return []
        return [] if "not found" in listed else re.findall(r"(?m)^\s*(?:\S*/)?(lib\S+)", listed)

    def has(self, symbol: str) -> bool:
        return any(map(re.compile(symbol).match, self.names))

    @property
    def has_openmp(self) -> bool:
        return self.has(r"GOMP_|__kmpc_") or any(map(_OPENMP.match, self.libraries))

    @property
    def lacks_openmp(self) -> bool:
        return bool(self.libraries) and not self.has_openmp and not self.has("dlopen")

    @property
    def calls_mpi(self) -> bool:
        return self.has(r"(?i)p?mpi_init")

    @property
    def has_mpi(self) -> bool:
        return self.calls_mpi or any(map(_MPI.match, self.libraries))

    @property
    def has_only_mpi_and_openmp(self) -> bool:
        """If anything, to run in parallel with."""
        libraries = (name for name in self.names if re.search(r"^lib.*\.so", name))
        known = (_SERIAL, _OPENMP, _MPI)
        return (
            bool(self.names)
            and not any(map(_STARTING.match, self.names))
            and all(any(each.match(name) for each in known) for name in libraries)
        )


def _dynamic_names(path: Path) -> list[str]:
    with path.open("rb") as file:
        header = file.read(64)
        if not header.startswith(b"\x7fELF\x02\x01"):  # 64 bits, little-endian
            return []
        table, size, count = struct.unpack_from("<40xQ10xHH", header)
        file.seek(table)
        sections = [struct.unpack_from("<4xI16xQQI", file.read(size)) for _ in range(count)]
        for kind, _, _, link in sections:
            if kind == _DYNAMIC_SYMBOLS:
                file.seek(sections[link][1])
                return file.read(sections[link][2]).decode(errors="replace").split("\0")
    return []
