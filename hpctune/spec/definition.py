"""The space and the baseline that a campaign file declares."""

from collections.abc import Mapping, Sequence

import numpy as np

from hpctune.errors import BadInput, blame, unknown
from hpctune.spec.decoding import at_key
from hpctune.spec.schema import FUNCTION, NO_COMMAND, CampaignFile
from hpctune.spec.search_space.columns import column_of, constant_columns
from hpctune.spec.search_space.conditions import When, applying, resolved, where_it_applies
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.search_space.knobs import Domain, Knob, KnobTable, declared_value, domain_of
from hpctune.spec.search_space.listing import Listing, read_listing
from hpctune.spec.search_space.space import SpaceDefinition
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.values import Configuration, Input, Value, is_number, is_textual, kept_apart

MAX_KNOBS = 200


class Knobs:
    """Those under [knobs], and the columns of the `configurations` file."""

    def __init__(self, file: CampaignFile, recipe: Recipe, columns: Listing | None) -> None:
        self._file = file
        self._knobs: dict[str, Knob] = {}
        self._whens: dict[str, str] = {}
        self.domains: dict[str, Domain] = {}
        for name, written in file.knobs.items():
            with at_key(f"knobs.{name}", written):
                self._add(name, written.knob() if isinstance(written, KnobTable) else written)
            if isinstance(written, KnobTable) and written.when is not None:
                self._whens[name] = written.when
        if file.configurations is not None:
            with at_key("configurations", file.configurations):
                path = recipe.folder / file.configurations
                used = recipe.names | set(file.baseline or ())
                columns = read_listing(path, self.domains, used, self._whens)
        self._columns = dict(columns or {})
        for name in [name for name in self._columns if name not in self.domains]:
            self._columns[name] = kept_apart(self._columns[name])
            values = list(dict.fromkeys(self._columns[name]))
            self._add(name, tuple(sorted(values) if all(map(is_number, values)) else values))
        if not self._knobs:
            raise BadInput("there is nothing to tune: give [knobs] or a configurations file")
        if len(self._knobs) > MAX_KNOBS:
            raise BadInput(f"knobs: {len(self._knobs)} are over the limit of {MAX_KNOBS}")

    def textual(self, fields: Input) -> list[str]:
        """The knobs and input fields that are never numbers."""
        knobs = [knob for knob, domain in self.domains.items() if domain.is_text]
        return knobs + [field for field, value in fields.items() if is_textual([value])]

    def definition(self, inputs: Sequence[Input]) -> SpaceDefinition:
        names, textual = [*self.domains, *inputs[0]], self.textual(inputs[0])
        for name, text in self._whens.items():
            with at_key(f"knobs.{name}.when", text):
                Expression(text).check_names(names, textual, "knob or input field")
        given = self._given_baseline()
        with blame("knobs"):
            conditional = resolved(self._whens, {n: self._otherwise(n, given) for n in self._whens})
        restrictions = []
        for text in self._file.restrictions:
            with at_key("restrictions", text):
                Expression(text).check_names(names, textual, "knob or input field")
                restrictions.append(where_it_applies(text, conditional))
        with at_key("configurations", self._file.configurations):
            listed = self._listed(conditional, inputs)
        return SpaceDefinition(
            knobs=self._knobs,
            restrictions=tuple(restrictions),
            listed=listed,
            conditional=conditional,
        )

    def baseline(
        self, definition: SpaceDefinition, inputs: Sequence[Input]
    ) -> Configuration | None:
        if self._file.baseline is None:
            return None
        given, conditional = self._given_baseline(), definition.conditional
        baseline = {name: given.get(name, domain.value(0)) for name, domain in self.domains.items()}
        used = {name for fields in inputs for name in applying(conditional, baseline, fields)}
        for name, domain in self.domains.items():
            if name not in used:
                baseline[name] = conditional[name].otherwise
            elif name not in given and domain.size > 1:
                with at_key("baseline", self._file.baseline):
                    raise BadInput(f"the baseline needs a value for the knob '{name}'")
        return baseline

    def _add(self, name: str, knob: Knob) -> None:
        if isinstance(knob, tuple) and passes_text(self._file):
            knob = tuple(kept_apart(knob))
        self._knobs[name], self.domains[name] = knob, domain_of(knob)

    def _given_baseline(self) -> Configuration:
        given = {}
        for name, written in (self._file.baseline or {}).items():
            if name not in self.domains:
                with at_key("baseline", self._file.baseline):
                    raise unknown("knob", name, self.domains)
            own = declared_value(self.domains[name], written)
            given[name] = written if own is None else own
        return given

    def _otherwise(self, name: str, baseline: Configuration) -> Value:
        """The baseline's value is known to be harmless. Without one, the first will do."""
        domain = self.domains[name]
        return domain.value((domain.index(baseline[name]) if name in baseline else 0) or 0)

    def _listed(
        self, conditional: Mapping[str, When], inputs: Sequence[Input]
    ) -> dict[str, list[int]]:
        listed = {}
        for name, column in self._columns.items():
            indices = {value: self.domains[name].index(value) for value in set(column)}
            listed[name] = [indices[value] or 0 for value in column]
            if not (when := conditional.get(name)):
                continue
            for other in sorted(when.names & self.domains.keys() - self._columns.keys()):
                raise BadInput(f"{name} depends on {other}, so the file needs a column for it too")
            columns = {n: column_of(self._columns[n]) for n in when.names & self._columns.keys()}
            is_empty = np.array([indices[value] is None for value in column])
            for fields in inputs:
                for at in np.flatnonzero(is_empty & when.holds(columns | constant_columns(fields))):
                    raise BadInput(f"{name} applies in configuration {at + 1}, but has no value")
        return listed


def passes_text(file: CampaignFile) -> bool:
    """Whether the program gets its knobs as text. A function or a Tuner gets the values."""
    return file.command not in (FUNCTION, NO_COMMAND)
