"""A campaign file, read and checked."""

import re
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from hpctune.errors import BadInput, blame, unknown
from hpctune.spec.decoding import at_key, decode
from hpctune.spec.definition import Knobs
from hpctune.spec.files.reading import read_text
from hpctune.spec.goal import check_goal
from hpctune.spec.schema import FUNCTION, MAX_BUDGET, CampaignFile
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.search_space.listing import Listing
from hpctune.spec.search_space.space import Space, SpaceDefinition
from hpctune.spec.trial.metrics import (
    BUILT_IN_METRICS,
    JOULES,
    MEMORY_GROWTH,
    MONITORS,
    NODE_HOURS,
    NODE_MEMORY,
)
from hpctune.spec.trial.progress import PROGRESS_METRICS, with_default_goals
from hpctune.spec.trial.recipe import Recipe, check_formats, check_recipe, read_recipe
from hpctune.spec.trial.resources import Allocation
from hpctune.spec.trial.sizes import FitsAllocation, Sizing, size_expression
from hpctune.spec.values import NAME, Configuration, Input, describe, is_number, key_of

MAX_RETURNED_METRICS = 200
_RESERVED = ("build_dir", "trial_dir", "launch", "baseline", "true", "false")


@dataclass(frozen=True)
class Campaign:
    name: str
    path: Path
    file: CampaignFile
    recipe: Recipe
    definition: SpaceDefinition
    baseline: Configuration | None
    inputs: tuple[Input, ...]  # one without fields if the file gives none
    spaces: tuple[Space, ...]  # one for each input
    own_metrics: tuple[str, ...] = ()  # that steps record or monitor, or a function returns
    trials_compete: bool = True  # otherwise they only collect data
    small_inputs: tuple[Input, ...] = ()  # with all fields; none of them is among `inputs`
    small_spaces: tuple[Space, ...] = ()

    @property
    def is_function(self) -> bool:
        return self.file.command == FUNCTION

    @property
    def metrics(self) -> tuple[str, ...]:
        names = (*_built_in_metrics(self.file, self.recipe), *self.recipe.metrics)
        return tuple(dict.fromkeys((*names, *self.own_metrics)))

    def with_metrics(self, returned: Iterable[str]) -> "Campaign":
        """Adds the metrics that its function has returned."""
        known = set(self.metrics)
        new = [name for name in dict.fromkeys(returned) if name not in known]
        with blame("the function's result"):
            if len(self.own_metrics) + len(new) > MAX_RETURNED_METRICS:
                raise BadInput(f"a function may return {MAX_RETURNED_METRICS} metrics at most")
            for name in (name for name in new if not re.fullmatch(NAME, name)):
                raise BadInput(
                    f"a metric's name has only letters, digits and _, and no digit first: {name!r}"
                )
            _check_distinct_names(self.definition.knobs, self.inputs[0], new, known)
        return replace(self, own_metrics=(*self.own_metrics, *new))

    def within(self, allocation: Allocation | None) -> "Campaign":
        """With only the configurations that fit. Raises BadInput if the baseline does not."""
        if not self.recipe.sizing:
            return self
        fitting = FitsAllocation(self.recipe.sizing, allocation)
        spaces = _spaces(self.definition, self.inputs, self.baseline, fitting)
        small_spaces = _small_spaces(self.definition, self.small_inputs, fitting)
        return replace(self, spaces=spaces, small_spaces=small_spaces)

    @property
    def all_inputs(self) -> tuple[Input, ...]:
        return (*self.inputs, *self.small_inputs)

    @property
    def all_spaces(self) -> tuple[Space, ...]:
        return (*self.spaces, *self.small_spaces)

    def small_inputs_of(self, fields: Input) -> list[Input]:
        versions = [fields | replaced for replaced in self.file.small_inputs]
        return [small for small in self.small_inputs if small in versions]

    def allows(self, knobs: Configuration, fields: Input) -> bool:
        at = self.inputs.index(fields) if fields in self.inputs else None
        return at is not None and bool(self.spaces[at].allows([knobs])[0])

    def planned(self, space: Space) -> int:
        """How many configurations a complete campaign measures in this space."""
        outside = self.baseline is not None and not space.contains([self.baseline])[0]
        return min(self.file.search.budget, space.reachable + outside)


def load_campaign(path: Path) -> Campaign:
    with blame(str(path)):
        return campaign_of(decode(read_text(path), CampaignFile), path)


def campaign_of(
    file: CampaignFile, path: Path, listing: Listing | None = None, is_application: bool = False
) -> Campaign:
    """`listing` stands in for a `configurations` file. Any other name in a goal is a metric that an
    application's steps record, or that a function returns."""
    path = path.absolute()
    name = path.stem if file.name is None else file.name
    if not name or "/" in name:
        with at_key("name", name):
            raise BadInput("the name must be usable as a file name")
    file = file if is_application else with_default_goals(file)
    recipe = read_recipe(file, path.parent)
    knobs = Knobs(file, recipe, listing)
    domains, inputs = knobs.domains, _inputs(file)
    taken = {*domains, *inputs[0], *recipe.metrics}
    if not is_application:  # whose steps have monitors instead
        wanted = [NODE_MEMORY, *[MEMORY_GROWTH] * (MEMORY_GROWTH in " ".join(file.goal.texts))]
        recipe = replace(recipe, memory_metrics=tuple(m for m in wanted if m not in taken))
    if not is_application and file.command != FUNCTION and JOULES not in taken:
        recipe = replace(recipe, measures_energy=names_joules(file))
    if progress := recipe.progress:
        # Sizes measure node-hours anyway, and a launcher's own nodes are not known.
        is_on_one_node = not (recipe.sizing or recipe.launches or recipe.invocations.launchers)
        names = [*PROGRESS_METRICS, *[NODE_HOURS] * (is_on_one_node and progress.total is not None)]
        free = tuple(name for name in names if name not in taken)
        recipe = replace(recipe, progress_metrics=free)
    built_in = _built_in_metrics(file, recipe)
    _check_distinct_names(domains, inputs[0], recipe.metrics, built_in)
    names = [*domains, *inputs[0]]
    check_recipe(recipe, names)
    if progress:
        if file.command == FUNCTION:
            raise BadInput("[progress] needs a command: a function cannot be ended early")
        progress.check(inputs, domains)

    definition, textual = knobs.definition(inputs), knobs.textual(inputs[0])
    if recipe.sizing:
        _check_sizes(recipe.sizing, names, textual)
    measured = [*built_in, *recipe.metrics, *domains]
    own_metrics = [name for name in MONITORS if is_application and name not in names]
    for state, goal in {"": file.goal, **file.states}.items():
        with blame(f"states.{state}") if state else nullcontext():
            if is_application or file.command == FUNCTION:
                own_metrics += sorted(goal.plain_names() - {*measured, *names, *own_metrics})
            check_goal(goal, measured + own_metrics, inputs[0], textual, file.baseline is not None)
            if progress and not is_application:
                progress.check_goal(goal, names, recipe.metrics)

    if file.search.cost is not None:
        with at_key("search.cost", file.search.cost):
            cost = Expression(file.search.cost)
            if is_application or file.command == FUNCTION:
                own_metrics += sorted(
                    {n for n in cost.names if "." not in n} - {*measured, *names, *own_metrics}
                )
            cost.check_names([*measured, *own_metrics, *names], textual, "metric or knob")
            if cost.text.strip() in textual:
                raise BadInput("this is text, and a cost is a number")

    baseline = knobs.baseline(definition, inputs)
    check_formats(recipe, domains, [*inputs, *file.small_inputs, baseline or {}])
    spaces = _spaces(definition, inputs, baseline)
    if min(file.search.budget, max(space.size for space in spaces)) > MAX_BUDGET:
        with at_key("search.budget", file.search.budget):
            raise BadInput(f"a campaign measures {MAX_BUDGET:,} configurations at most")
    campaign = Campaign(
        name, path, file, recipe, definition, baseline, inputs, spaces, tuple(own_metrics)
    )
    small = _small_inputs(file, inputs)
    if progress and small:
        progress.check(small, domains)
    return replace(campaign, small_inputs=small, small_spaces=_small_spaces(definition, small))


def _inputs(file: CampaignFile) -> tuple[Input, ...]:
    inputs = file.inputs or ({},)
    seen = set()
    for number, fields in enumerate(inputs, 1):
        with at_key(f"inputs[{number}]", fields):
            for name in sorted(fields.keys() ^ inputs[0].keys()):
                raise BadInput(f"all inputs need the same fields, and only some have '{name}'")
            for name, value in fields.items():
                if name not in file.input_keys and is_number(value) != is_number(inputs[0][name]):
                    raise BadInput(f"'{name}' is a number in some inputs and text in others")
            if key_of(fields) in seen:
                raise BadInput("this input is listed twice")
            seen.add(key_of(fields))
    for name in file.input_keys:
        if name not in inputs[0]:
            with at_key("input_keys", file.input_keys):
                raise unknown("input field", name, inputs[0])
    features = [n for n, v in inputs[0].items() if is_number(v) and n not in file.input_keys]
    for name in sorted(file.input_comparisons.keys() - set(features)):
        with at_key("input_comparisons", file.input_comparisons):
            raise unknown("input feature", name, features)
    return inputs


def _small_inputs(file: CampaignFile, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """One that is listed as an input too is tuned in full, and guides the others anyway."""
    for number, replaced in enumerate(file.small_inputs, 1):
        with at_key(f"small_inputs[{number}]", replaced):
            if file.search.aim != "best":
                raise BadInput('a small input guides a search, and so needs aim = "best"')
            if not file.inputs:
                raise BadInput("it replaces fields of the real input; give that as [[inputs]]")
            for name, value in replaced.items():
                if name not in inputs[0]:
                    raise unknown("input field", name, inputs[0])
                if name not in file.input_keys and is_number(value) != is_number(inputs[0][name]):
                    raise BadInput(f"'{name}' is a number in some inputs and text in others")
            if all(fields | replaced == fields for fields in inputs):
                raise BadInput("this does not differ from the real input")
    versions = (fields | replaced for replaced in file.small_inputs for fields in inputs)
    return tuple({key_of(each): each for each in versions if each not in inputs}.values())


def _small_spaces(
    definition: SpaceDefinition, inputs: tuple[Input, ...], fitting: FitsAllocation | None = None
) -> tuple[Space, ...]:
    """The baseline need not be valid there."""
    with blame("small_inputs"):
        return _spaces(definition, inputs, None, fitting)


def _check_sizes(sizing: Sizing, known: Collection[str], textual: Collection[str]) -> None:
    for key, text in sizing.declared.items():
        with at_key(f"trial.{key}", text):
            expression = size_expression(key, text)
            expression.check_names(known, textual, "knob or input field")
            if not expression.names and not Sizing(**{key: text}).are_valid({}).all():
                raise BadInput("this must be a positive whole number")


def names_joules(file: CampaignFile) -> bool:
    texts = [text for goal in (file.goal, *file.states.values()) for text in goal.texts]
    return bool(re.search(rf"\b{JOULES}\b", " ".join([*texts, file.search.cost or ""])))


def _built_in_metrics(file: CampaignFile, recipe: Recipe) -> tuple[str, ...]:
    if file.command == FUNCTION:  # a call has no memory of its own
        return ("time", "cpu_time")
    optional = (
        *recipe.progress_metrics,
        *recipe.memory_metrics,
        *[JOULES] * recipe.measures_energy,
    )
    return (*BUILT_IN_METRICS, *[NODE_HOURS] * bool(recipe.sizing), *optional)


def _check_distinct_names(
    knobs: Collection[str], fields: Collection[str], metrics: Iterable[str], built_in: Iterable[str]
) -> None:
    taken = dict.fromkeys(_RESERVED, "reserved")
    taken |= dict.fromkeys(built_in, "a metric")
    for table, role, names in [
        ("knobs", "a knob", knobs),
        ("inputs", "an input field", fields),
        ("metrics", "a metric", metrics),
    ]:
        for name in names:
            if name in taken:
                raise BadInput(f"{table}.{name}: the name '{name}' is already {taken[name]}")
            taken[name] = role


def _spaces(
    definition: SpaceDefinition,
    inputs: tuple[Input, ...],
    baseline: Configuration | None,
    fitting: FitsAllocation | None = None,
) -> tuple[Space, ...]:
    used = definition.names | (fitting.names if fitting else set())
    further = [fitting] if fitting else []
    subject = "the sizes under [trial]" if fitting else "restrictions"
    verdict = "the restrictions do not allow this configuration"
    if fitting:
        verdict = f"by its sizes under [trial], this is no configuration that {fitting.text}"
    shared: dict[object, Space] = {}
    spaces = []
    for whole in inputs:
        fields = {name: value for name, value in whole.items() if name in used}
        if key_of(fields) not in shared:
            space = shared[key_of(fields)] = Space(definition, fields, *further)
            where = f" for the input {describe(fields)}" if fields else ""
            with blame(f"{subject}{where}"):
                space.solve()
            if baseline is not None and not space.allows([baseline])[0]:
                with at_key("baseline", baseline):
                    raise BadInput(verdict + where)
        spaces.append(shared[key_of(fields)])
    return tuple(spaces)
