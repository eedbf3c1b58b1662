"""Tells whether earlier observations measured the same thing as the campaign does now."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from hpctune.errors import BadInput
from hpctune.execution.source_watch import SourceWatch, file_digest
from hpctune.execution.trial_dir import files_under, matching_paths
from hpctune.exploration.sources import named_files, source_files
from hpctune.knowledge.programs import Program, changed_names
from hpctune.knowledge.records import Plan
from hpctune.spec.campaign import Campaign
from hpctune.spec.decoding import at_key
from hpctune.spec.trial.metrics import Metric

_MOST_UNTRACKED_BYTES = 64 * 2**20


class Revision:
    """A digest of all that decides what a measurement means.

    Knob values, inputs, the goal, the budget and the timeout are no part of it. Changing how it
    is computed would set aside the observations in every existing knowledge base.
    """

    def __init__(
        self,
        campaign: Campaign,
        further_sources: Iterable[Path] = (),
        further_digests: Mapping[str, str] = {},
    ) -> None:
        file, recipe = campaign.file, campaign.recipe
        parts = {
            "command": file.command,
            "words": file.words,
            "shell": file.shell,
            "setup": file.setup,
            "build": file.build,
            "prepare": file.trial.prepare,
            "stdin": file.trial.stdin,
            "env": {variable: value.text for variable, value in recipe.env.items()},
            "metrics": metrics_part(recipe.metrics),
            "expect": recipe.expect and [recipe.expect.regex, recipe.expect.file],
            "knob names": sorted(campaign.definition.knobs),
            "input fields": sorted(campaign.inputs[0]),
            "copy": sorted(file.trial.copy),
            "sizes": recipe.sizing and recipe.sizing.declared,
            "launcher": file.trial.launcher,
            "progress": (progress := file.progress)
            and [progress.regex, progress.file, progress.total, *(progress.decimal or ())],
        }
        self.digests = {part: digest(content) for part, content in parts.items() if content}
        for name, deck in recipe.decks.items():
            self.digests[f"template {name}"] = digest(os.fsencode(deck.template.text))
        # An entry with placeholders names other files for each input, and inputs may be added.
        for entry in (entry for entry in recipe.copy if not entry.names):
            with at_key("trial.copy", entry.text):
                paths = matching_paths(recipe.folder, entry, {})
                files = [file for path in paths for file in files_under(path)]
                self.digests[entry.text] = digest([file_digest(file) for file in files])
        self.files = {
            os.path.relpath(path, recipe.folder)
            if path.is_relative_to(recipe.folder)
            else str(path): path
            for path in (*source_files(recipe, file.sources), *further_sources)
        }
        self.untracked = {
            os.path.relpath(path, recipe.folder): path
            for path in named_files(recipe) - set(self.files.values())
        }
        self.watch = SourceWatch(self.files)
        self.digests |= {f"file {name}": each for name, each in self.watch.digests.items()}
        self.digests |= further_digests
        self.id = digest(self.digests)
        self.programs: tuple[Program, ...] = ()  # `exploration.programs` adds them, also to the id
        self.job_kind = ""  # `tune` describes its own
        self.program_watch = SourceWatch({})  # for this node only: another may have its own build

    def check(self) -> None:
        self.watch.check()
        self.program_watch.check()

    def untracked_digests(self) -> dict[str, str]:
        """Of those that are small enough to read after each run."""
        digests = {}
        for name, path in self.untracked.items():
            with suppress(OSError, BadInput):
                if path.stat().st_size <= _MOST_UNTRACKED_BYTES:
                    digests[name] = file_digest(path)
        return digests

    def changes_since(self, plan: Plan) -> list[str]:
        parts = {part for part, _ in set(self.digests.items()) ^ set(plan.digests.items())}
        names = changed_names(self.programs, plan.summary.programs)
        return sorted(parts) or [f"the program {name}" for name in names]


def metrics_part(metrics: Mapping[str, Metric]) -> object:
    return {n: [m.regex, m.file, m.skip, m.reduce, *(m.decimal or ())] for n, m in metrics.items()}


def digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]
