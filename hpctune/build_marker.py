"""Tells a finished, whole build from a partial one. Scratch purges delete files, not folders."""

import os
from pathlib import Path

_MARKER = ".hpctune-built"
_MAX_CHECKED = 100  # since every tuned job checks them


def mark_built(folder: Path) -> None:
    """Notes the executables, if there are any, so that object files may be cleaned away."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    vital = [path for path in files if os.access(path, os.X_OK)] or files
    draft = folder / f"{_MARKER}.draft"
    draft.write_bytes(b"\0".join(bytes(path.relative_to(folder)) for path in vital[:_MAX_CHECKED]))
    draft.replace(folder / _MARKER)


def is_built(folder: Path) -> bool:
    try:
        names = (folder / _MARKER).read_bytes().split(b"\0")
        return all((folder / os.fsdecode(name)).exists() for name in names)
    except OSError:
        return False
