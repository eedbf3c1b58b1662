"""Joins predicted operating points to the measured ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hpctune.knowledge.model_records import CODES, FLAGS, NUMBERS, Cluster, unpack
from hpctune.knowledge.points import Coded, Histories, Points, StudyKey
from hpctune.knowledge.records import Models
from hpctune.spec.search_space.columns import Indices, Mask, keys_of
from hpctune.spec.values import Configuration, Value, key_of


def with_predictions(
    measured: Points, models: Sequence[Models], studies: Mapping[StudyKey, Histories]
) -> Points:
    """Add predicted points, but only for configurations that were never tried."""
    predicted = [(r, cluster) for r in models for cluster in (*r.clusters, *r.shortlists)]
    if not predicted:
        return measured
    exact_only, parts = measured.exact_only.copy(), []
    inputs = {key_of(fields): code for code, fields in enumerate(measured.input.values)}
    for record, cluster in predicted:
        own = measured.input.codes == inputs.get(key := key_of(cluster.input), -1)
        own &= measured.node_type.equals(record.node_type)
        exact_only[own] = not cluster.members
        tried = map(dict, studies.get((record.node_type, key), {}))
        parts.append(_predicted(cluster, record, measured.take(own), tried))
    return Points.joined([replace(_with_noise(measured), exact_only=exact_only), *parts])


def _predicted(
    cluster: Cluster, record: Models, measured: Points, tried: Iterable[Configuration]
) -> Points:
    summary, may_fail = measured.summary, unpack(cluster.may_fail, FLAGS)
    knobs = {
        name: Coded(cluster.values[name], unpack(cluster.codes[name], CODES).astype(np.int64))
        for name in summary.knobs
    }
    zeros, absent = np.zeros(len(may_fail), dtype=np.int64), np.full(len(may_fail), np.nan)
    mean, std = (
        {m: unpack(packed[m], NUMBERS) if m in packed else absent for m in summary.metrics}
        for packed in (cluster.mean, cluster.std)
    )
    build = Coded([""], zeros)
    if summary.build_knobs is not None:
        built = {name: knobs[name] for name in summary.build_knobs}
        like = _positions(built, map(measured.configuration, range(len(measured))), len(zeros))
        build = Coded([*measured.build.cells(), ""], like % (len(measured) + 1))
    points = Points(
        summary=summary,
        knobs=knobs,
        input=Coded([{name: cluster.input[name] for name in summary.input_fields}], zeros),
        node_type=Coded([record.node_type], zeros),
        build=build,
        resources=Coded(measured.resources.cells()[-1:] or [None], zeros),
        reruns=Coded([()], zeros),
        short=Coded(measured.short.cells()[:1] or [None], zeros),
        mean=mean,
        std=std,
        runs=zeros,
        failures=zeros,
        reliable=~may_fail,
        confirmed=zeros > 0,
        measured=zeros > 0,
        superseded=np.full(len(zeros), measured.superseded.any()),
        exact_only=np.full(len(zeros), not cluster.members),
        implausible=zeros > 0,
        rough=np.full(len(zeros), not record.are_good),
        stale=zeros > 0,
    )
    return points.take(_positions(knobs, tried, len(zeros)) < 0)


def _positions(
    knobs: Mapping[str, Coded[Value]], configurations: Iterable[Configuration], rows: int
) -> Indices:
    """For each row, that of a configuration with its values for these knobs, or -1."""
    codes = {n: {value: code for code, value in enumerate(c.values)} for n, c in knobs.items()}
    wanted = [[0, *(codes[name].get(each[name], -1) for name in knobs)] for each in configurations]
    table = np.array(wanted, dtype=np.int64).reshape(-1, len(knobs) + 1)
    found = {key: at for at, key in enumerate(keys_of(table))}
    own = np.column_stack([np.zeros(rows, dtype=np.int64), *(c.codes for c in knobs.values())])
    return np.array([found.get(key, -1) for key in keys_of(own)], dtype=np.int64)


def _with_noise(points: Points) -> Points:
    """Give single runs the deviation of repeated ones, so that they do not look exact."""
    std = {name: column.copy() for name, column in points.std.items()}
    for code in range(len(points.node_type.values)):
        for name, mean in points.mean.items():
            known: Mask = (points.node_type.codes == code) & np.isfinite(mean)
            repeated, single = known & (points.runs > 1), known & (points.runs == 1)
            if repeated.any():
                size = mean if (mean[known] > 0).all() else np.ones(len(mean))
                squares = (std[name][repeated] / size[repeated]) ** 2
                noise = np.average(squares, weights=points.runs[repeated] - 1) ** 0.5
                std[name] = np.where(single & (std[name] == 0), noise * size, std[name])
    return replace(points, std=std)
