"""A model of one study, from which the report tells what each knob does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpctune.learning.models.fitting import Fit
from hpctune.learning.models.regressors import REGRESSORS
from hpctune.learning.models.samples import Axes, Samples
from hpctune.learning.models.scale import bounded
from hpctune.report.results import ShownStudy
from hpctune.spec.search_space.columns import Indices, Mask, Numbers
from hpctune.spec.search_space.intervals import Interval
from hpctune.spec.search_space.knobs import Knob, domain_of
from hpctune.spec.search_space.space import Space, SpaceDefinition
from hpctune.spec.values import Value, as_text, is_number, key_of

FEWEST, MOST = 8, 1500  # configurations
_MOST_FOR_A_PROCESS = 300
_MOST_CELLS = 12_000  # configurations times knobs, which the trees' time grows with
_BACKGROUND, _MOST_VALUES = 200, 12


@dataclass(frozen=True)
class Surface:
    """Measured configurations, with pruned ones at what they had reached."""

    samples: Samples
    values: Numbers
    is_pruned: Mask
    total: int  # configurations, of which these may be a sample
    space: Space  # of the values that occur

    @classmethod
    def of(cls, study: ShownStudy, definition: SpaceDefinition) -> "Surface":
        points, objective = study.points, study.point_values(study.summary.goal.objective)
        rows = np.flatnonzero(study.rows & points.measured & ~np.isnan(objective))
        ended = np.flatnonzero((study.statuses == "pruned") & ~np.isnan(study.objective))
        total, generator = len(rows) + len(ended), np.random.default_rng(0)
        most = min(MOST, max(_MOST_CELLS // len(points.knobs), _MOST_FOR_A_PROCESS))
        chosen = np.sort(generator.permutation(total)[:most])
        whole = rows[chosen[chosen < len(rows)]].tolist()
        cut = ended[chosen[chosen >= len(rows)] - len(rows)].tolist()
        known = {key_of(study.trials[at].knobs): (study.objective[at], True) for at in cut}
        known |= {key_of(points.configuration(row)): (objective[row], False) for row in whole}
        configurations = list(map(dict, known))
        knobs = {
            name: _occurring(definition.knobs[name], {each[name] for each in configurations})
            for name in points.knobs
        }
        space = Space(
            SpaceDefinition(knobs=knobs, conditional=definition.conditional),
            points.input[study.winner.choice.row],
        )
        domains = space.domains
        indices = [[domains[n].index(each[n]) for n in domains] for each in configurations]
        samples = Samples(Axes(domains, {}), np.array(indices, dtype=np.int64))
        values, is_pruned = np.array(list(known.values()), dtype=float).reshape(-1, 2).T
        return cls(samples, bounded(values), is_pruned > 0, total, space)

    def applies(self, knob: str) -> Mask:
        """In which of the configurations."""
        return self.space.applying(self.samples.rows)[:, list(self.space.domains).index(knob)]

    @property
    def has_model(self) -> bool:
        return len(self.values) >= FEWEST and bool(np.ptp(self.values))

    @cached_property
    def fit(self) -> Fit:
        names = ["ridge", "extra_trees"]
        names += ["gaussian_process"] * (len(self.values) <= _MOST_FOR_A_PROCESS)
        return Fit(self.samples, self.values, {name: REGRESSORS[name] for name in names}, seed=0)

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each knob's importance: how much the prediction changes when that knob is resampled."""
        generator, background = np.random.default_rng(0), self._background
        tables = [background]
        for at, applies in enumerate(self.space.applying(background).T):
            tables.append(background.copy())
            tables[-1][applies, at] = generator.permutation(background[applies, at])
        before, *after = self._predicted(tables)
        changes = ((np.array(after) - before) ** 2).mean(axis=1)
        shares = zip(
            self.samples.axes.domains, (changes / (changes.sum() or 1)).tolist(), strict=True
        )
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    def effect(self, knob: str) -> tuple[Indices, Numbers]:
        """Partial dependence: some of the knob's value indices, and the mean prediction at each."""
        domain, at = self.space.domains[knob], list(self.space.domains).index(knob)
        rows = self.samples.rows[self.applies(knob)]
        if isinstance(domain, Interval):
            tried = domain.places(rows[:, at])
            indices = np.unique(domain.at(np.linspace(tried.min(), tried.max(), _MOST_VALUES)))
        else:
            places = np.linspace(0, domain.size - 1, _MOST_VALUES)
            indices = np.unique(places.round()).astype(np.int64)
        tables = [_resampled(rows) for _ in indices]
        for table, index in zip(tables, indices, strict=True):
            table[:, at] = index
        means: Numbers = self._predicted(tables).mean(axis=1)
        return indices, np.exp(means) if self._is_relative else means

    @property
    def _is_relative(self) -> bool:
        return bool((self.values > 0).all())

    @cached_property
    def _background(self) -> Indices:
        return _resampled(self.samples.rows)

    def _predicted(self, tables: list[Indices]) -> Numbers:
        rows = self.space.canonical(np.vstack(tables))
        means = self.fit.mean(Samples(self.samples.axes, rows)).reshape(len(tables), -1)
        return np.log(means) if self._is_relative else means


def _resampled(rows: Indices) -> Indices:
    return rows[np.resize(np.random.default_rng(1).permutation(len(rows)), _BACKGROUND)]


def _occurring(knob: Knob, values: set[Value]) -> Knob:
    """A continuous or logarithmic knob keeps its scale, unless the baseline lies outside it."""
    domain = domain_of(knob)
    if isinstance(domain, Interval) and None not in map(domain.index, values) and len(values) > 1:
        return knob
    return tuple(sorted(values, key=_order))


def _order(value: Value) -> tuple[bool, float, str]:
    return not is_number(value), value if is_number(value) else 0, as_text(value)
