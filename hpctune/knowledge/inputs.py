"""Finds the measured input that a job's own input is closest to."""

from collections.abc import Mapping

import numpy as np

from hpctune.errors import BadInput
from hpctune.knowledge.points import Points
from hpctune.spec.columns import Mask, constant_columns
from hpctune.spec.expressions import Expression
from hpctune.spec.values import Input, as_text, describe, from_text, is_number

_SHOWN = 5


def rows_for_input(points: Points, among: Mask, given: Mapping[str, str]) -> Mask:
    """The rows of one input: the same `input_keys`, and the nearest features.

    A field may be left out as long as the inputs in question do not differ in it.
    """
    summary = points.summary
    codes = np.flatnonzero(np.bincount(points.input.codes[among])).tolist()
    inputs = {code: points.input.values[code] for code in codes}
    for name in (name for name in summary.input_keys if name in given):
        same = {c: fields for c, fields in inputs.items() if as_text(fields[name]) == given[name]}
        if not same:
            raise BadInput(f"nothing was measured for {name}={given[name]}; {_listed(inputs)}")
        inputs = same
    features = [
        name
        for name in summary.input_fields
        if name not in summary.input_keys and all(is_number(f[name]) for f in inputs.values())
    ]
    for name in (*summary.input_keys, *features):
        if name not in given and len({fields[name] for fields in inputs.values()}) > 1:
            raise BadInput(
                f"the choice depends on the input: give --input {name}=...; {_listed(inputs)}"
            )

    distance = np.zeros(len(inputs))
    for name in (name for name in features if name in given):
        wanted = _feature(name, given[name])
        scale = np.array([*(fields[name] for fields in inputs.values()), wanted], dtype=float)
        # Sizes span magnitudes: 300 is closer to 512 than to 128.
        scale = np.log(scale) if (scale > 0).all() else scale
        distance += ((scale[:-1] - scale[-1]) / (np.ptp(scale[:-1]) or 1.0)) ** 2
    # Other text is no part of an input's identity, but it can break a tie.
    unlike = [
        sum(name in given and as_text(value) != given[name] for name, value in fields.items())
        for fields in inputs.values()
    ]
    _, _, code = min(zip(distance.tolist(), unlike, inputs, strict=True))
    rows: Mask = among & (points.input.codes == code)
    return rows & _allowed(points, inputs[code], given)


def _feature(name: str, text: str) -> float:
    try:
        if np.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise BadInput(f"the input feature {name} must be a number, not {text!r}")


def _allowed(points: Points, measured: Input, given: Mapping[str, str]) -> Mask:
    """A restriction such as `n % tile == 0` must hold for the job's input, not the measured one."""
    fields = dict(measured)
    for name in fields.keys() & given.keys():
        if given[name] != as_text(fields[name]):
            fields[name] = given[name] if isinstance(fields[name], str) else from_text(given[name])
    allowed = np.ones(len(points), dtype=bool)
    for restriction in map(Expression, points.summary.restrictions if fields != measured else ()):
        if restriction.names & fields.keys():
            knobs = points.columns(restriction.names - fields.keys())
            allowed &= restriction.holds(knobs | constant_columns(fields))
    return allowed


def _listed(inputs: Mapping[int, Input]) -> str:
    shown = [describe(fields) for fields in list(inputs.values())[:_SHOWN]]
    return "measured: " + ", ".join(shown) + (", ..." if len(inputs) > _SHOWN else "")
