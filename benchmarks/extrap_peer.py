"""Extra-P's predictions for sizing.py, in a Python of their own, since it needs an older NumPy.

Reads a JSON list of [nodes, seconds, wanted], and prints a list of times for each. Extra-P models
what grows, so it is given nodes times seconds.
"""

import json
import sys

from extrap.entities.callpath import Callpath
from extrap.entities.coordinate import Coordinate
from extrap.entities.measurement import Measurement
from extrap.entities.metric import Metric
from extrap.modelers.single_parameter.basic import SingleParameterModeler


def predicted(nodes: list[float], seconds: list[float], wanted: list[float]) -> list[float]:
    measurements = [
        Measurement(Coordinate(count), Callpath("job"), Metric("cost"), [count * time])
        for count, time in zip(nodes, seconds, strict=True)
    ]
    function = SingleParameterModeler().create_model(measurements).hypothesis.function
    return [float(function.evaluate(count)) / count for count in wanted]


if __name__ == "__main__":
    json.dump([predicted(*series) for series in json.load(sys.stdin)], sys.stdout)
