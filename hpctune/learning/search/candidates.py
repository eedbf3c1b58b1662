"""Samples the configurations that a model scores, in a space of any size."""

from functools import lru_cache

import numpy as np

from hpctune.spec.search_space.columns import Indices, Mask
from hpctune.spec.search_space.intervals import Interval
from hpctune.spec.search_space.knobs import indices_at
from hpctune.spec.search_space.space import Space

_MAX_LISTED_CELLS = 4_000_000
_MAX_LISTED = 200_000
_SHORTEST, _LONGEST = 1e-3, 0.3  # of the moves, as a share of a continuous knob's scale
_everything = lru_cache(maxsize=2)(Space.everything)  # a campaign may have a space for each input


class Candidates:
    def __init__(self, space: Space, generator: np.random.Generator) -> None:
        self._space, self._generator = space, generator
        self._sizes = np.array([domain.size for domain in space.domains.values()])
        most = min(_MAX_LISTED, _MAX_LISTED_CELLS // len(self._sizes))
        # A `configurations` file may be so sparse that no changed row is in it.
        self._is_listed = space.reachable <= most and not space.continuous
        domains = enumerate(space.domains.values())
        self._intervals = {at: each for at, each in domains if isinstance(each, Interval)}
        self._nearest: dict[bytes, Indices] = {}

    @property
    def _listed(self) -> Indices | None:
        return _everything(self._space) if self._is_listed else None

    def around(self, centres: Indices, count: int) -> Indices:
        """About `count` valid rows: half from anywhere, half near the centres, most near the first.

        They may repeat each other.
        """
        if self._listed is not None and len(self._listed) <= count:
            return self._listed
        if self._listed is None or self._intervals or self._space.conditional:
            parts = [self._space.at(self._generator.random((count // 2, len(self._sizes))))]
        else:
            parts = [self._listed[self._generator.integers(len(self._listed), size=count // 2)]]
        for at, centre in enumerate(centres):
            parts.append(self._near(centre, count // 8 if at else count // 3))
        return np.vstack(parts)

    def _near(self, centre: Indices, count: int) -> Indices:
        if self._listed is None:
            rows = self._changed(centre, count)
            return rows[self._space.are_valid(rows)]
        if len(self._nearest.get(key := centre.tobytes(), ())) < count:
            changes = (self._listed != centre).sum(axis=1) + self._generator.random(
                len(self._listed)
            )
            nearest = np.argpartition(changes, count)[:count]
            self._nearest[key] = nearest[np.argsort(changes[nearest])]
        return self._listed[self._nearest[key][:count]]

    def _changed(self, centre: Indices, count: int) -> Indices:
        """One knob or a few get another value: any, or one at some distance from its own."""
        shape, draw = (count, len(self._sizes)), self._generator
        is_changed = draw.random(shape) < 1 / len(self._sizes)
        is_changed[np.arange(count), draw.integers(len(self._sizes), size=count)] = True
        steps = np.ceil(self._sizes ** draw.random(shape) - 0.5) * draw.choice([-1, 1], shape)
        stepped = np.clip(centre + steps.astype(np.int64), 0, self._sizes - 1)
        values = np.where(draw.random(shape) < 0.3, draw.integers(self._sizes, size=shape), stepped)
        if self._intervals:
            self._move(centre, values, is_changed)
        if self._space.conditional:  # a knob that comes to apply has no value to stay near
            is_idle = ~self._space.applying(centre[None])[0]
            values[:, is_idle] = self._anywhere(count)[:, is_idle]
            is_changed |= is_idle
        return self._space.canonical(np.where(is_changed, values, centre))

    def _anywhere(self, count: int) -> Indices:
        domains = self._space.domains.values()
        return np.column_stack([indices_at(d, self._generator.random(count)) for d in domains])

    def _move(self, centre: Indices, values: Indices, is_changed: Mask) -> None:
        """Continuous and logarithmic knobs move on their scales. In half of the rows they all do,
        since a valley rarely runs along one knob."""
        draw, count = self._generator, len(values)
        reach = _SHORTEST * (_LONGEST / _SHORTEST) ** draw.random(count)
        is_together = draw.random(count) < 0.5
        for at, domain in self._intervals.items():
            moved = domain.at(domain.places(centre[[at]]) + reach * draw.normal(size=count))
            is_far = ~is_together & (draw.random(count) < 0.3)
            values[:, at] = np.where(is_far, domain.at(draw.random(count)), moved)
            is_changed[:, at] |= is_together
