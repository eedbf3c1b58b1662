"""The rules of `[trial.confine]` and `{confine}`."""

from collections.abc import Collection
from pathlib import Path, PurePath

from msgspec.structs import replace

from hpctune.errors import BadInput
from hpctune.spec.decoding import at_key
from hpctune.spec.schema import ConfineTable, TrialTable
from hpctune.spec.scripts.launcher_line import is_launcher
from hpctune.spec.trial.commands import Command


def read_confinement(trial: TrialTable, folder: Path) -> ConfineTable | None:
    """With an absolute folder."""
    if (table := trial.confine) is None:
        return None
    if trial.copy:
        with at_key("trial.copy", trial.copy):
            raise BadInput("a confined trial sees the whole folder; use trial.confine.copy")
    for key in ("hide", "copy", "append"):
        for pattern in getattr(table, key):
            path = PurePath(pattern)
            if path.is_absolute() or ".." in path.parts or not path.name:
                with at_key(f"trial.confine.{key}", pattern):
                    raise BadInput("this must name files inside the confined folder")
    return replace(table, folder=str(folder / table.folder))


def check_tasks_are_confined(command: Command, names: Collection[str]) -> None:
    """A launcher's tasks on other nodes do not descend from the confined command."""
    if "confine" in names:
        raise BadInput("with [trial.confine], no knob or input field may be named 'confine'")
    if "confine" in command.names and not command.count("confine"):  # it is among [words]
        return
    awaiting, has_launched = "", False
    for word in (word.text for word in command.plain_words()):
        if word == "{launch}" or is_launcher(word) or (word == ":" and has_launched):
            if awaiting:
                break
            awaiting, has_launched = word, True
        elif "{confine}" in word:
            awaiting = ""
    if awaiting:
        raise BadInput(
            f"the tasks after '{awaiting}' would not be confined; put {{confine}} after the "
            "launcher and its options, before the program"
        )
