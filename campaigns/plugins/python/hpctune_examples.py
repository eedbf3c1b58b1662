"""Plug-ins for hpctune. Each takes tables by name and returns one; a table is a dict of lists."""

import numpy as np


def one_at_a_time(tables):
    """A design: the middle of every knob's list first, then what differs from it in one knob."""
    values = {}
    for knob, value in zip(tables["knobs"]["knob"], tables["knobs"]["value"], strict=True):
        values.setdefault(knob, []).append(value)
    candidates = tables["candidates"]
    changes = sum(
        np.array([value != listed[len(listed) // 2] for value in candidates[knob]])
        for knob, listed in values.items()
    )
    rows = [row for row in np.argsort(changes, kind="stable") if changes[row] <= 1]
    rows = rows[: tables["settings"]["count"][0]]
    return {knob: [cells[row] for row in rows] for knob, cells in candidates.items()}


def power_law(tables):
    """A model such as time = c * n^3 / threads, with a factor for each value of other columns."""
    known, wanted = tables["known"], tables["wanted"]
    measured = np.array(known["metric:" + tables["settings"]["metric"][0]])
    terms = []
    for name in wanted:
        cells = known[name] + wanted[name]
        if all(type(cell) in (int, float) and cell > 0 for cell in cells):
            terms.append(np.log(np.array(cells, dtype=float)))
        else:
            terms += [[cell == value for cell in cells] for value in dict.fromkeys(known[name])]
    matrix = np.column_stack([np.ones(len(terms[0])), *terms])
    # It is asked about every metric. One that is not positive has no logarithm.
    is_positive = (measured > 0).all()
    target = np.log(measured) if is_positive else measured
    weights = np.linalg.lstsq(matrix[: len(measured)], target, rcond=None)[0]
    fitted = matrix[len(measured) :] @ weights
    return {"prediction": np.exp(fitted) if is_positive else fitted}


def pareto_front(tables):
    """A prediction: for each input, only the points that no other beats. Lower is better."""
    points = tables["points"]
    means = np.column_stack([points[name] for name in points if name.startswith("metric:")])
    features = [points[name] for name in points if name.startswith("feature:")]
    fronts = {}
    # In this order, a point can only be beaten by one before it.
    for row in np.lexsort(means.T):
        front = fronts.setdefault(tuple(cells[row] for cells in features), [])
        if not (means[front] <= means[row]).all(axis=1).any():
            front.append(row)
    kept = [row for front in fronts.values() for row in front]
    return {name: [cells[row] for row in kept] for name, cells in points.items()}
