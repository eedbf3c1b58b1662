"""A campaign file as the program of a scaling study. Its size becomes a knob, if it is none."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from hpctune.campaign.jobs.job_list import TrialQueue
from hpctune.campaign.preflight import check_machine
from hpctune.campaign.trial_jobs.sizes import NODES
from hpctune.campaign.trial_jobs.submission import Loaded
from hpctune.errors import BadInput, blame, unknown
from hpctune.exploration.plan_record import record_plan
from hpctune.exploration.programs import identify_programs
from hpctune.exploration.revision import Revision
from hpctune.knowledge.history import History
from hpctune.knowledge.storage.store import Store
from hpctune.scaling.program import WORK, narrowed
from hpctune.spec.campaign import Campaign, campaign_of
from hpctune.spec.decoding import at_key, decode
from hpctune.spec.files.reading import read_text
from hpctune.spec.schema import CampaignFile
from hpctune.spec.search_space.knobs import KnobTable
from hpctune.spec.trial.sizes import size_expression
from hpctune.spec.values import NAME, Configuration, Input, Value, as_text, key_of

_ANY_SIZE = KnobTable(min=1, max=1_000_000)


class FileProgram:
    def __init__(self, path: Path, fields: Mapping[str, str], is_weak: bool) -> None:
        with blame(str(path)):
            file = decode(read_text(path), CampaignFile)
            self.size_knob = _size_name(file)
            self._file = _with_size_knob(file, self.size_knob)
        self._path, self._wanted, self.is_weak = path, fields, is_weak
        self.name = path.stem if file.name is None else file.name
        self.sbatch_options, self.repeats = file.slurm.options, file.search.repeats
        self.listed_sizes = _listed(self._file, self.size_knob)
        knob = self._file.knobs.get(self.size_knob)
        self.least_nodes = max(int(knob.min or 1), 1) if isinstance(knob, KnobTable) else 1
        self.notes: list[str] = []

    def prepare(self, sizes: Sequence[int], kb: Path) -> None:
        """Raises BadInput for whatever can be found wrong without running a trial."""
        file, knob = self._file, self.size_knob
        if file.knobs.get(knob) is _ANY_SIZE:
            file = structs.replace(file, knobs=file.knobs | {knob: tuple(sizes)})
        if file.baseline is not None:
            file = structs.replace(file, baseline={knob: sizes[0]} | file.baseline)
        with blame(str(self._path)):
            self._campaign = campaign_of(file, self._path)
            self._inputs = self._choose_inputs(sizes)
            if self.is_weak and len(set(map(key_of, self._inputs.values()))) == 1:
                self._campaign = campaign_of(self._with_work(file), self._path)
                self._inputs = {n: fields | {WORK: n} for n, fields in self._inputs.items()}
        recipe = self._campaign.recipe
        if not (recipe.launches or recipe.invocations.launchers):
            self.notes.append("the command has no {launch}, so it must use its job's nodes itself")
        check_machine(self._campaign, kb)
        self._revision = Revision(self._campaign)
        identify_programs(self._revision, self._campaign, kb)

    @property
    def revision(self) -> str:
        return self._revision.id

    def load(self, queue: TrialQueue, nodes: int) -> Loaded:
        return Loaded(self._campaign, self._revision)

    def record_plan(self, store: Store, queue: TrialQueue) -> None:
        record_plan(store, self._campaign, self._revision)

    def at(self, nodes: int, queue: TrialQueue) -> Campaign:
        allocation = structs.replace(queue.limits, max_nodes=nodes).allocation
        campaign = narrowed(self._campaign, self._inputs[nodes], self.size_knob, nodes)
        campaign, baseline = campaign.within(allocation), self._campaign.baseline
        baseline = baseline and self.carried(baseline, nodes)
        is_valid = baseline and campaign.spaces[0].allows([baseline])[0]
        return replace(campaign, baseline=baseline if is_valid else None)

    def configurations(self, nodes: int, history: History, queue: TrialQueue) -> int | None:
        with suppress(BadInput):
            if nodes in self._inputs:
                campaign = self.at(nodes, queue)
                return campaign.planned(campaign.spaces[0])
        return 0

    def can_run(self, nodes: int) -> bool:
        return nodes in self._inputs

    @property
    def common_input(self) -> dict[str, str]:
        first, *others = self._inputs.values()
        return {k: as_text(v) for k, v in first.items() if all(each[k] == v for each in others)}

    def needs(self, nodes: int, queue: TrialQueue) -> tuple[int, int]:
        campaign = self.at(nodes, queue)
        sizing, space = campaign.recipe.sizing, campaign.spaces[0]
        if not sizing or not {"gpus", "memory"} & sizing.declared.keys():
            return 0, 0
        rows = space.at(np.random.default_rng(0).random((1000, len(space.domains)))).tolist()
        sample = [knobs for knobs in map(space.configuration, rows) if space.allows([knobs])[0]]
        sizes = [sizing.size(knobs | campaign.inputs[0]) for knobs in sample]
        gpus = max((size.gpus or 0 for size in sizes), default=0)
        return gpus, max((size.memory for size in sizes), default=0)

    def has_input(self, fields: Input) -> bool:
        return fields in self._inputs.values()

    def carried(self, knobs: Configuration, nodes: int) -> Configuration:
        return knobs | {self.size_knob: nodes}

    def first_seconds(self, queue: TrialQueue) -> float:
        return math.inf

    def _choose_inputs(self, sizes: Sequence[int]) -> dict[int, Input]:
        """Each size's own, if no input can run at two sizes. Otherwise the first for all."""
        for name in self._wanted.keys() - self._campaign.inputs[0].keys():
            raise unknown("input field", name, self._campaign.inputs[0])
        inputs = [
            fields
            for fields in self._campaign.inputs
            if all(as_text(fields[name]) == text for name, text in self._wanted.items())
        ]
        possible = [[n for n in sizes if self._can_run(fields, n)] for fields in inputs]
        usable = [(fields, own) for fields, own in zip(inputs, possible, strict=True) if own]
        if not usable:
            what = "no input has those fields" if not inputs else "no configuration can run on"
            raise BadInput(what + f" {', '.join(map(str, sizes))} node(s)" * bool(inputs))
        if all(len(own) == 1 for _, own in usable) and len({own[0] for _, own in usable}) > 1:
            self.is_weak = True
            return {own[0]: fields for fields, own in reversed(usable)}
        if len(usable) > 1:
            self.notes.append("only the first input is measured; --input chooses another")
        return dict.fromkeys(usable[0][1], usable[0][0])

    def _can_run(self, fields: Input, nodes: int) -> bool:
        with suppress(BadInput):
            return bool(narrowed(self._campaign, fields, self.size_knob, nodes).spaces[0].size)
        return False

    def _with_work(self, file: CampaignFile) -> CampaignFile:
        inputs = tuple(fields | {WORK: nodes} for nodes, fields in self._inputs.items())
        restrictions = (*file.restrictions, f"{self.size_knob} == {WORK}")
        if file.baseline is not None:  # it would have to be valid for every input
            restrictions = file.restrictions
        return structs.replace(file, inputs=inputs, restrictions=restrictions, small_inputs=())


def _size_name(file: CampaignFile) -> str:
    written = as_text(file.trial.nodes or 1)
    with at_key("trial.nodes", written):
        if not (names := size_expression(NODES, written).names):
            return NODES
        if not re.fullmatch(rf"\s*\{{?{NAME}\}}?\s*", written):
            raise BadInput('scale sets the nodes, so this must be one name, as in "{nodes}"')
    return next(iter(names))


def _with_size_knob(file: CampaignFile, name: str) -> CampaignFile:
    if file.inputs and name in file.inputs[0]:
        file = _field_as_knob(file, name)
    elif name not in file.knobs and file.configurations is None:
        file = structs.replace(file, knobs=file.knobs | {name: _ANY_SIZE})
    if "{launch}" not in str(file.command):
        return file
    with at_key("trial.tasks", file.trial.tasks):
        if file.trial.tasks and not size_expression("tasks", as_text(file.trial.tasks)).names:
            raise BadInput(f'the tasks must grow with the nodes, as in "4 * {{{name}}}"')
    if file.trial.nodes and size_expression(NODES, as_text(file.trial.nodes)).names:
        return file
    return structs.replace(file, trial=structs.replace(file.trial, nodes=f"{{{name}}}"))


def _field_as_knob(file: CampaignFile, name: str) -> CampaignFile:
    """A restriction keeps each input with its own nodes."""

    def term(field: str, value: Value) -> str:
        return f"{field} == {value!r}"

    pairs = [" and ".join(term(*item) for item in fields.items()) for fields in file.inputs]
    others = ({k: v for k, v in fields.items() if k != name} for fields in file.inputs)
    inputs = tuple({key_of(fields): fields for fields in others if fields}.values())
    sizes = tuple(dict.fromkeys(fields.get(name, 0) for fields in file.inputs))
    # A baseline has to be valid for every input, and would have the nodes of only one.
    return structs.replace(
        file,
        knobs=file.knobs | {name: sizes},
        inputs=inputs,
        input_keys=tuple(key for key in file.input_keys if key != name),
        restrictions=(*file.restrictions, " or ".join(f"({pair})" for pair in pairs)),
        baseline=file.baseline if len(inputs) < 2 else None,
    )


def _listed(file: CampaignFile, name: str) -> list[int]:
    """The values of a knob that lists them. Of a range, the sizes double."""
    knob = file.knobs.get(name)
    if (values := knob.values if isinstance(knob, KnobTable) else knob) is None:
        return []
    with at_key(f"knobs.{name}", values):
        sizes = [each for each in values if isinstance(each, int) and each > 0]
        if not values or len(sizes) < len(values):
            raise BadInput("the nodes must be whole numbers from 1")
    return sorted(set(sizes))
