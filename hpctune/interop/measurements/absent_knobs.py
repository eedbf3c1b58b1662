"""Works out when each knob applies, from the rows in which a file leaves it empty."""

from collections.abc import Iterable, Mapping, Sequence

from hpctune.interop.measurements.rows import ABSENT
from hpctune.spec.search_space.conditions import When, canonical, resolved
from hpctune.spec.values import Configuration, Value, as_text, is_number

_MAX_DECIDING_VALUES = 32  # among more, each is too rarely seen twice to explain anything
_MAX_CONDITION_LENGTH = 1000

Columns = Mapping[str, Sequence[Value]]  # of knobs and input fields


def conditions_of(
    rows: Sequence[Configuration], knobs: Sequence[str], known: Mapping[str, When]
) -> dict[str, When]:
    """The known conditions while the rows agree with them, and those that the rows show.

    The rows have their input fields too.
    """
    fixed = canonical(known, rows, {})
    agrees = all(
        row[name] in (ABSENT, own[name])
        for row, own in zip(rows, fixed, strict=True)
        for name in known
    )
    known = known if agrees else {}
    columns = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    written = explained_gaps(columns, [name for name in knobs if name not in known])
    return resolved(written, {name: _harmless(columns[name]) for name in written}, known)


def explained_gaps(columns: Columns, knobs: Iterable[str]) -> dict[str, str]:
    """A condition for each of these knobs that is empty exactly where other columns say so."""
    pending = [name for name in knobs if ABSENT in columns.get(name, ())]
    found: dict[str, str] = {}
    while True:  # a knob may decide on others once its own gaps are explained
        deciding = {name: column for name, column in columns.items() if name not in pending}
        new = {name: text for name in pending if (text := _condition(columns[name], deciding))}
        if not new:
            return found
        found |= new
        pending = [name for name in pending if name not in new]


def _condition(column: Sequence[Value], deciding: Columns) -> str:
    if len(given := set(column) - {ABSENT}) < 2 and not any(map(is_number, given)):
        return ""  # a flag that is passed or not
    present = {at for at, value in enumerate(column) if value != ABSENT}
    options = {}
    for name, values in sorted(deciding.items(), key=lambda pair: len(set(pair[1]))):
        distinct = set(values)
        if len(distinct) > min(_MAX_DECIDING_VALUES, len(values) - 1):
            continue
        without = {value for at, value in enumerate(values) if at not in present}
        wanted = {v for v in distinct - without - {ABSENT} if not isinstance(v, tuple)}
        listed = ", ".join(sorted(repr(v) if isinstance(v, str) else as_text(v) for v in wanted))
        options[f"{name} in [{listed}]"] = {at for at, v in enumerate(values) if v in wanted}
    parts: list[str] = []
    while present:
        parts.append(max(options, key=lambda text: len(options[text] & present), default=""))
        if present.isdisjoint(options.get(parts[-1], ())):
            return ""
        present -= options[parts[-1]]
    return text if len(text := " or ".join(parts)) <= _MAX_CONDITION_LENGTH else ""


def _harmless(column: Sequence[Value]) -> Value:
    """A number's placeholder needs a number. Empty text may be just what the program got."""
    given = [value for value in column if value != ABSENT]
    return given[0] if all(isinstance(value, int | float) for value in given) else ABSENT
