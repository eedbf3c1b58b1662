"""Names from other tools, as names that expressions and placeholders can use."""

import keyword
import logging
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from hpctune.errors import BadInput
from hpctune.knowledge.records import Summary
from hpctune.spec.files.limits import MAX_COLUMNS
from hpctune.spec.trial.metrics import BUILT_IN_METRICS
from hpctune.spec.values import NAME

KNOB, FIELD, METRIC = "knob", "input field", "metric"

_log = logging.getLogger(__name__)
_RESERVED = ("build_dir", "trial_dir", "launch", "baseline", "true", "false")


def identifier(text: str, reserved: Collection[str] = ()) -> str:
    name = text.strip()
    if not re.fullmatch(NAME, name):
        unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
        name = "_".join(re.findall("[A-Za-z0-9_]+", unaccented))
    if not name:
        raise BadInput(f"{text!r} cannot be made a name of letters, digits and _")
    if keyword.iskeyword(name) or name in _RESERVED or name in reserved:
        return name + "_"
    return "_" + name if name[0].isdigit() else name


@dataclass(frozen=True)
class Roles:
    """What the user says of a file's columns."""

    metrics: Mapping[str, str] = field(default_factory=dict)  # each with its new name, or ""
    knobs: Collection[str] = ()
    features: Collection[str] = ()


class Names:
    """The names in one file. One that differs from a known name only by case becomes that name."""

    def __init__(self, summary: Summary | None = None, roles: Roles | None = None) -> None:
        self.roles = roles or Roles()
        self.chosen: dict[str, str] = {}  # those of `roles.metrics` that were found, with names
        self.conditional = [*summary.conditional] if summary else []  # knobs that may be empty
        self._known: Mapping[str, Collection[str]] = {
            KNOB: summary.knobs if summary else (),
            FIELD: summary.input_fields if summary else (),
            METRIC: (*(summary.metrics if summary else ()), *BUILT_IN_METRICS),
        }
        self._taken: dict[str, str] = {}

    def known(self, role: str, text: str) -> str | None:
        names = self._known[role]
        if text in names:
            return text
        spellings = (text.lower(), re.sub(r"\W+", "_", text.lower()))
        return next((name for name in names if name.lower() in spellings), None)

    def reserve(self, role: str, names: Collection[str]) -> None:
        """Names that are ours already, and stay as they are."""
        self._taken |= {name: f"the {role} {name!r}" for name in names}

    def add(self, role: str, text: str, reserved: Collection[str] = (), called: str = "") -> str:
        """`called` is the part of the text that is the name, if not all of it."""
        if len(self._taken) == MAX_COLUMNS:
            raise BadInput(f"the knobs, fields and metrics are over the limit of {MAX_COLUMNS:,}")
        choice = choice_of(text, self.roles.metrics) if role == METRIC else None
        text = ((choice and self.roles.metrics[choice]) or called or text).strip()
        name = self.known(role, text) or identifier(text, reserved)
        name = self.known(role, name) or name
        if name in self._taken:
            raise BadInput(
                f"{self._taken[name]} and the {role} {text!r} would both be called {name}; "
                "rename one"
            )
        self._taken[name] = f"the {role} {text!r}"
        if name.lower() != text.lower():
            _log.warning("the %s %r is called %s here", role, text, name)
        if choice:
            self.chosen[choice] = name
        return name


def choice_of(text: str, choices: Collection[str]) -> str | None:
    """The choice that names this column, perhaps in another case or without its unit."""
    spellings = (text.strip().lower(), split_unit(text)[0].lower())
    return next((choice for choice in choices if choice.lower() in spellings), None)


def split_unit(text: str) -> tuple[str, str]:
    """Of a header such as `time[s]`."""
    name, bracket, unit = text.strip().replace("(", "[").partition("[")
    has_unit = bracket and name and unit.endswith(("]", ")"))
    return (name.strip(), unit[:-1].strip()) if has_unit else (text.strip(), "")
