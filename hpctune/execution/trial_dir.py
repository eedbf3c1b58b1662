"""Fills a trial's own folder with copies and decks."""

import glob
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from hpctune.errors import BadInput
from hpctune.execution.confinement.view import View
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.trial.recipe import Deck, Recipe
from hpctune.spec.values import Value


def matching_paths(folder: Path, pattern: Template, values: Mapping[str, Value]) -> list[Path]:
    """The path that a `copy` or `sources` entry names, or else those that it matches."""
    named = folder / pattern.fill(values)
    if named.exists():
        return [Path(os.path.normpath(named))]
    wildcard = pattern.fill(values, lambda value: glob.escape(str(value)))
    found = sorted(glob.glob(wildcard, root_dir=folder, recursive=True))  # noqa: PTH207
    if not found:
        raise BadInput(f"there is no {named}")
    return [Path(os.path.normpath(folder / path)) for path in found]


def files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for parent, folders, files in os.walk(path, followlinks=True):
        folders.sort()
        yield from (Path(parent, name) for name in sorted(files))


def populate(trial_dir: Path, recipe: Recipe, values: Mapping[str, Value]) -> None:
    """Links are followed and copied as files, so that no trial can write to the user's own."""
    home = Path(os.path.normpath(recipe.folder))
    for pattern in recipe.copy:
        for source in matching_paths(home, pattern, values):
            inside = source.is_relative_to(home)
            _copy(source, trial_dir / (source.relative_to(home) if inside else source.name))
    for name, deck in recipe.decks.items():
        target = trial_dir / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        _write_deck(deck, target, values)


def populate_view(view: View, recipe: Recipe, values: Mapping[str, Value]) -> None:
    for name, deck in recipe.decks.items():
        _write_deck(deck, view.vacate(Path(name)), values)
    for file in recipe.output_files.values():
        view.will_read(file.fill(values))


def _write_deck(deck: Deck, target: Path, values: Mapping[str, Value]) -> None:
    target.write_bytes(deck.template.fill_bytes(values))
    target.chmod(deck.mode | stat.S_IWUSR)


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for child in source.iterdir():
            _copy(child, target / child.name)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copy2(source, target)
