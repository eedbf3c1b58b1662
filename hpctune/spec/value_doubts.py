"""Knobs whose values are valid, but probably not what their author meant."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from hpctune.spec.campaign import Campaign
from hpctune.spec.definition import passes_text
from hpctune.spec.search_space.knobs import Domain, KnobTable, LinearRange, some_values
from hpctune.spec.trial.placeholders import formatted
from hpctune.spec.values import Value, as_text, is_number, kept_apart

_SHOWN = 3


def value_doubts(campaign: Campaign) -> Iterator[str]:
    file, space = campaign.file, campaign.spaces[0]
    for name, written in file.knobs.items():
        table = written if isinstance(written, KnobTable) else KnobTable(values=written)
        doubts = list(_lookalikes(table.values or (), passes_text(file)))[:_SHOWN]
        doubts += _whole_steps(table, space.domains[name])
        yield from (f"knobs.{name}: {doubt}" for doubt in doubts)
    for name in space.conditional:
        if not any(each.ever_applies(name) for each in campaign.spaces):
            yield f"knobs.{name}: its `when` holds in no configuration, so the knob is never tuned"
    yield from _rounded_by_formats(campaign)
    yield from _misspelled_with_formats(campaign)


def _whole_steps(table: KnobTable, domain: Domain) -> Iterator[str]:
    has_decimals = isinstance(table.min, float) or isinstance(table.max, float)
    if isinstance(domain, LinearRange) and has_decimals and not table.step and domain.size > 1:
        first, second, last = (as_text(domain.value(at)) for at in (0, 1, domain.size - 1))
        values = f"{first} and {last}" if domain.size == 2 else f"{first}, {second} and so on"
        yield (
            f"the range goes in steps of 1, so it has only {values}; add a step, or "
            "continuous = true for all numbers in between"
        )


def _lookalikes(values: Sequence[Value], are_text: bool) -> Iterator[str]:
    if len(set(values)) == len(values):
        return
    from hpctune.spec.files.toml_writing import toml_value  # slow to import

    first: dict[Value, Value] = {}
    for value, kept in zip(values, kept_apart(values) if are_text else values, strict=True):
        if kept != value and kept not in first:
            written, other = toml_value(value), toml_value(first[value])
            yield (
                f"{written} equals {other} as a number, so it is tried and shown as the text "
                f"{toml_value(kept)}; write it so, also in expressions"
            )
        elif kept in first:
            written, other = toml_value(kept), toml_value(first[kept])
            twice = "is listed twice" if written == other else f"equals {other}"
            yield f"{written} {twice}, and is tried once; to tell two values apart, use quotes"
        first.setdefault(kept, kept)


def _rounded_by_formats(campaign: Campaign) -> Iterator[str]:
    for name, form in campaign.recipe.formats:
        if domain := campaign.spaces[0].domains.get(name):
            for value in some_values(domain):
                if is_number(value) and float(text := formatted(name, value, form)) != value:
                    yield (
                        f"{{{name}:{form}}} gives the program {text.strip()} for {as_text(value)}; "
                        "allow more digits, or give the knob rounder values"
                    )
                    break


def _misspelled_with_formats(campaign: Campaign) -> Iterator[str]:
    """Any other name with a format is taken for the program's own text."""
    known = [*campaign.definition.knobs, *campaign.inputs[0]]
    for name, form in campaign.recipe.formats:
        for meant in () if name in known else get_close_matches(name, known, 1):
            yield (
                f"{{{name}:{form}}} names no knob or input field, and stays as written; did you "
                f"mean {meant}?"
            )
