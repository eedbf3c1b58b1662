"""What `hpctune init` offers: each folder or stem of files in campaigns/, and jobscripts/."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from hpctune.bundled import files
from hpctune.errors import BadInput

_JOB_SCRIPTS = "Slurm job scripts, with the campaigns that they run."


@dataclass(frozen=True)
class Example:
    summary: str
    sources: dict[Path, Path]  # for each file to write, its path among the bundled files

    def write(self, folder: Path) -> list[Path]:
        """All of its files or, if one is in the way, none."""
        targets = {folder / name: files.ROOT / source for name, source in self.sources.items()}
        if taken := next(filter(os.path.lexists, targets), None):
            raise BadInput(f"{taken} already exists; name another folder with -o")
        for parent in sorted({target.parent for target in targets}):
            try:
                parent.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError):
                raise BadInput(f"{parent} cannot be a folder; name another with -o") from None
        for target, source in targets.items():
            # Not the source's mode, which is read-only in many installations.
            target.touch(0o777 if source.stat().st_mode & 0o111 else 0o666, exist_ok=False)
            target.write_bytes(source.read_bytes())
        return list(targets)


def examples() -> dict[str, Example]:
    groups: dict[str, dict[Path, Path]] = defaultdict(dict)
    for path in files.bundled_files("campaigns"):
        _, first, *inside = path.parts
        groups[first if inside else first.partition(".")[0]][Path(*inside or [first])] = path
    found = {name: Example(_summary(name, sources), sources) for name, sources in groups.items()}
    if scripts := files.bundled_files("jobscripts"):
        text = "".join(map(_text, scripts))
        named = [name for name in found if re.search(rf"campaigns/{re.escape(name)}[./]", text)]
        paths = [*scripts, *(path for name in named for path in groups[name].values())]
        found["jobscripts"] = Example(_JOB_SCRIPTS, {path: path for path in paths})
    return dict(sorted(found.items()))


def spank_plugin() -> Example:
    return Example("", {path: path for path in files.bundled_files("spank_plugin")})


def _summary(name: str, sources: dict[Path, Path]) -> str:
    """The first sentence of the comment that opens NAME.toml, or else another of its files."""
    by_rank = sorted(sources, key=lambda path: (path.suffix != ".toml", path.stem != name))
    lines = _text(sources[by_rank[0]]).splitlines()
    comment = takewhile(lambda line: line.startswith(("# ", "// ")), lines)
    return re.split(r"(?<=\.) ", " ".join(line.lstrip("#/ ") for line in comment))[0]


def _text(path: Path) -> str:
    return (files.ROOT / path).read_text(encoding="utf-8", errors="replace")
