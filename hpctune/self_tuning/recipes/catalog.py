"""Finds recipes' files. A job asks this at every start, so it imports little."""

import logging
import os
import tomllib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from hpctune.errors import BadInput, unknown

GENERAL = "any"  # the recipe for a program that has none
SITE_FOLDERS = "HPCTUNE_RECIPE_PATH"
SHIPPED = Path(__file__).parent / "shipped"
_log = logging.getLogger(__name__)


class RecipeFile(NamedTuple):
    name: str
    path: Path


class _Recognition(NamedTuple):
    programs: list[str]
    subcommands: list[str]
    passes: list[str]

    def names(self, program: str) -> bool:
        return any(fnmatchcase(program, pattern) for pattern in self.programs)

    def tunes(self, arguments: Sequence[str]) -> bool:
        words = set(arguments)
        is_the_run = not self.subcommands or not words.isdisjoint(self.subcommands)
        return is_the_run and words.isdisjoint(self.passes)


def recipe_files() -> list[RecipeFile]:
    """The user's, then the site's, then the shipped ones. The first of each name hides the rest."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    site = filter(None, os.environ.get(SITE_FOLDERS, "").split(":"))
    found: dict[str, RecipeFile] = {}
    for folder in (Path(config, "hpctune", "recipes"), *map(Path, site), SHIPPED):
        try:
            paths = sorted(folder.glob("[!.]*.toml"))
        except OSError:  # as where a container has no home
            continue
        for path in paths:
            found.setdefault(path.stem, RecipeFile(path.stem, path))
    return list(found.values())


def locate(name_or_file: str) -> RecipeFile:
    files = {file.name: file for file in recipe_files()}
    if name_or_file in files:
        return files[name_or_file]
    path = Path(name_or_file)
    if "/" in name_or_file or path.suffix == ".toml" or os.path.isfile(path):  # noqa: PTH113
        return RecipeFile(path.stem, path.absolute())
    raise unknown("recipe", name_or_file, files)


def find_recipe(
    program: str, arguments: Sequence[str], extra: str | None = None
) -> RecipeFile | None:
    """The recipe that tunes this line. `program` is without its folder."""
    for file, recognition in _recognitions(extra):
        if recognition.names(program) and recognition.tunes(arguments):
            return file
    return None


def is_set_up_step(program: str, arguments: Sequence[str], extra: str | None = None) -> bool:
    """Whether the program has a recipe, but this line is not the run that it tunes."""
    own = [each for _, each in _recognitions(extra) if each.names(program)]
    return bool(own) and not any(each.tunes(arguments) for each in own)


def catch_patterns(extra: str | None = None) -> list[tuple[str, tuple[str, ...]]]:
    """Wildcards of programs' names, each with the words of which one must follow."""
    return [
        (pattern, tuple(each.subcommands))
        for _, each in _recognitions(extra)
        for pattern in each.programs
    ]


def _recognitions(extra: str | None) -> Iterator[tuple[RecipeFile, _Recognition]]:
    if extra:
        yield locate(extra), _recognition(locate(extra))
    for file in recipe_files():
        try:
            yield file, _recognition(file)
        except BadInput as error:
            _log.warning("%s; this recipe is not used", error)


def _recognition(file: RecipeFile) -> _Recognition:
    try:
        table = tomllib.loads(file.path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {file.path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file.path} is not valid TOML: {error}") from None
    lists = [table.get(key, []) for key in _Recognition._fields]
    for key, words in zip(_Recognition._fields, lists, strict=True):
        if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
            raise BadInput(f'{file.path}: {key} must be a list of text, such as ["solver"]')
    return _Recognition(*lists)
