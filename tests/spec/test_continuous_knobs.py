from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpctune.errors import BadInput
from hpctune.learning.designs.space_filling import extend_design, spread_over
from hpctune.spec.search_space.knobs import Range, declared_value, domain_of
from hpctune.spec.search_space.space import Space, SpaceDefinition

WEIGHT = Range(min=0.0, max=1.0, continuous=True)
TOLERANCE = Range(min=1e-10, max=1e-1, log=True)
COUNT = Range(min=1, max=1_000_000, log=True)


def sample(count, restrictions=(), **knobs):
    space = Space(SpaceDefinition(knobs=knobs, restrictions=restrictions), {})
    return list(map(space.configuration, spread_over(space, count, (), np.random.default_rng(0))))


@pytest.mark.parametrize(
    ("knob", "values"),
    [
        (WEIGHT, [0.0, 0.3333, 1.0]),
        (Range(min=-5, max=10, continuous=True), [-5.0, 0.0, 10.0]),
        (TOLERANCE, [1e-10, 1e-7, 0.1]),
        (Range(min=1, max=10, log=True, continuous=True), [1.0, 2.154, 10.0]),
        (COUNT, [1, 63, 1_000_000]),
    ],
)
def test_the_ends_and_a_third_of_the_way(knob, values):
    domain = domain_of(knob)
    assert repr(list(map(domain.value, domain.at(np.array([0, 1 / 3, 1])).tolist()))) == repr(
        values
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"min": 0.0, "log": True}, "needs a min above 0"),
        ({"continuous": True, "step": 0.1}, "give continuous or step, not both"),
        ({"log": True, "factor": 2}, "give log or factor, not both"),
        ({"log": True, "continuous": False}, "write min and max as integers"),
        ({"min": -9e307, "max": 9e307, "continuous": True}, "apart"),
        ({"max": 1.2}, "or continuous = true"),
    ],
)
def test_bad_ranges(keys, message):
    with pytest.raises(BadInput, match=message):
        domain_of(Range(**{"min": 0.5, "max": 1.5} | keys))


def test_a_given_value_keeps_all_its_digits():
    assert declared_value(domain_of(WEIGHT), 0.123456789) == 0.123456789
    assert repr(declared_value(domain_of(WEIGHT), 1)) == "1.0"
    assert declared_value(domain_of(WEIGHT), 1.001) is declared_value(domain_of(COUNT), 2.5) is None


@pytest.mark.parametrize("restrictions", [(), ("t > 0",), ("t < 2 + w",)])
def test_each_power_of_ten_is_sampled_equally_often(restrictions):
    found = sample(900, restrictions, t=TOLERANCE, w=WEIGHT)
    powers = Counter(min(Decimal(str(each["t"])).adjusted(), -2) for each in found)
    assert list(powers.values()) == pytest.approx([100] * 9, abs=8)


def test_a_grid_is_even_on_the_scale():
    space = Space(SpaceDefinition(knobs={"t": Range(min=1e-8, max=1.0, log=True)}), {})
    rows = extend_design("full_factorial", "maximin", space, 5, (), np.random.default_rng(0))
    found = sorted(space.configuration(row)["t"] for row in rows)
    assert np.log10(found) == pytest.approx([-8, -6, -4, -2, 0], abs=0.01)


@settings(max_examples=40)
@given(st.floats(1e-30, 1e30), st.floats(1.01, 1e12), st.booleans(), st.floats(0, 1))
def test_values_are_near_any_place_and_have_few_digits(low, ratio, is_log, place):
    high = low * ratio
    domain = domain_of(Range(min=low, max=high, continuous=True, log=is_log))
    value = domain.value(index := int(domain.at(np.array([place]))[0]))
    assert (domain.value(0), domain.value(domain.size - 1)) == (low, high)
    assert 2500 <= domain.size <= 25_100
    assert (domain.index(value), domain.column(np.array([index]))[0]) == (index, value)
    assert domain.places(np.array([index]))[0] == pytest.approx(place, abs=1e-3)
    assert value in (low, high) or len(Decimal(str(value)).normalize().as_tuple().digits) <= 7
    assert domain.shares(np.arange(domain.size)).sum() == pytest.approx(1)


@given(st.integers(1, 10**6), st.integers(0, 10**9), st.floats(0, 1))
def test_every_integer_of_a_logarithmic_range_can_be_reached(low, span, share):
    domain = domain_of(Range(min=low, max=low + span, log=True))
    index = np.array([domain.index(value := low + round(share * span))])
    assert repr(domain.value(int(domain.at(domain.places(index))[0]))) == repr(value)
