"""Tells whether earlier observations measured the same thing as the campaign does now."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from hpctune.campaign.sources import source_files
from hpctune.errors import BadInput, HpctuneError
from hpctune.execution.trial_dir import files_under, matching_paths
from hpctune.spec.campaign import Campaign
from hpctune.spec.decoding import at_key


class Revision:
    """A digest of all that decides what a measurement means.

    Knob values, inputs, the goal, the budget and the timeout are no part of it. Changing how it
    is computed would set aside the observations in every existing knowledge base.
    """

    def __init__(self, campaign: Campaign) -> None:
        file, recipe = campaign.file, campaign.recipe
        parts = {
            "command": file.command,
            "shell": file.shell,
            "setup": file.setup,
            "build": file.build,
            "prepare": file.trial.prepare,
            "env": {variable: value.text for variable, value in recipe.env.items()},
            "metrics": {n: [m.regex, m.file, m.skip, m.reduce] for n, m in recipe.metrics.items()},
            "expect": recipe.expect and [recipe.expect.regex, recipe.expect.file],
            "knob names": sorted(campaign.definition.knobs),
            "input fields": sorted(campaign.inputs[0]),
            "copy": sorted(file.trial.copy),
        }
        self.digests = {part: _digest(content) for part, content in parts.items() if content}
        for name, deck in recipe.decks.items():
            self.digests[f"template {name}"] = _digest(os.fsencode(deck.template.text))
        # An entry with placeholders names other files for each input, and inputs may be added.
        for entry in (entry for entry in recipe.copy if not entry.names):
            with at_key("trial.copy", entry.text):
                paths = matching_paths(recipe.folder, entry, {})
                files = [file for path in paths for file in files_under(path)]
                self.digests[entry.text] = _digest([_file_digest(file) for file in files])
        self._folder = recipe.folder
        self._stamps = {path: _stamp(path) for path in source_files(campaign)}
        self.sources = [self._name(path) for path in self._stamps]
        self.digests |= {f"file {self._name(path)}": _file_digest(path) for path in self._stamps}
        self.id = _digest(self.digests)

    def changes_since(self, digests: Mapping[str, str]) -> list[str]:
        return sorted({part for part, _ in set(self.digests.items()) ^ set(digests.items())})

    def check_sources(self) -> None:
        for path, stamp in self._stamps.items():
            if (now := _stamp(path)) != stamp:
                name = self._name(path)
                if not now or _file_digest(path) != self.digests[f"file {name}"]:
                    raise HpctuneError(
                        f"{name} changed while the campaign ran, so further trials would measure "
                        "another program. If the campaign itself writes that file, name the real "
                        "source files in `sources`"
                    )
                self._stamps[path] = now

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._folder) if path.is_relative_to(self._folder) else path)


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size
