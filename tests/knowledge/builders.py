"""Records and points made up for tests of selection and storage."""

import itertools

from hpctune.knowledge.points import summarise
from hpctune.knowledge.records import Observation, Summary
from hpctune.spec.goal import Goal

_serial = itertools.count(1)


def observation(knobs, metrics, **fields):
    number = next(_serial)
    usual = {"id": str(number), "time": float(number), "revision": "r", "input": {}}
    usual |= {
        "status": "ok",
        "phase": "explore",
        "host": "h",
        "node_type": "t",
        "node_seconds": 1.0,
    }
    return Observation(knobs=knobs, metrics=metrics, **usual | fields)


def points_of(histories, **summary):
    first = histories[0][0]
    names = {
        "knobs": tuple(first.knobs),
        "metrics": tuple(first.metrics),
        "input_fields": tuple(first.input),
    }
    return summarise(
        Summary(name="n", revision="r", command="", goal=Goal(), **names, **summary), histories
    )
