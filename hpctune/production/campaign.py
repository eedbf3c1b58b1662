"""A campaign file as production sees it: with any input, and perhaps with no command."""

import math
import time
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hpctune.errors import BadInput, blame
from hpctune.exploration.first_design import first_design
from hpctune.exploration.plan_record import plan_of
from hpctune.exploration.programs import identify_programs, published_summary, resume
from hpctune.exploration.revision import Revision, digest
from hpctune.knowledge.production_data.input_groups import InputGroups
from hpctune.knowledge.records import Observation, Plan
from hpctune.knowledge.storage.paths import kb_path
from hpctune.learning.designs.space_filling import Row
from hpctune.machine import host_name, node_type
from hpctune.slurm.allocation import current_allocation
from hpctune.spec.campaign import Campaign, campaign_of
from hpctune.spec.decoding import decode
from hpctune.spec.files.reading import read_text
from hpctune.spec.schema import NO_COMMAND, CampaignFile
from hpctune.spec.search_space.space import Space
from hpctune.spec.trial.commands import Words
from hpctune.spec.trial.sizes import FitsAllocation
from hpctune.spec.values import Configuration, Input, Key, Value, describe, is_number, key_of

_FALLBACKS = 10
_MOST_SPACES = 256


def read_file(path: Path) -> CampaignFile:
    with blame(str(path)):
        return decode(read_text(path), CampaignFile, command=NO_COMMAND)


def knowledge_base(named: Path | None, file: CampaignFile, path: Path) -> Path:
    return kb_path(named, file.name or path.stem).resolve()


@dataclass(frozen=True)
class ProductionCampaign:
    """If the file lists no inputs, `example` tells their fields."""

    path: Path
    file: CampaignFile
    kb: Path
    example: Input
    is_application: bool
    command: tuple[str, ...] | None = None  # of a run; empty for the file's
    began: float = field(default_factory=time.time)
    _spaces: dict[Key, Space] = field(default_factory=dict, init=False, repr=False)
    _first_designs: dict[Key, list[Row]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def campaign(self) -> Campaign:
        file = msgspec.structs.replace(self.file, small_inputs=())  # a job runs its own input
        if self.example and not file.inputs:
            file = msgspec.structs.replace(file, inputs=(self.example,))
        with blame(self.path.name):
            return campaign_of(file, self.path, is_application=self.is_application)

    @cached_property
    def revision(self) -> Revision:
        with blame(self.path.name):
            revision = Revision(self.campaign)
            if self.command is None:
                published = published_summary(self.kb) if self.is_application else None
                resume(revision, self.kb, published)
            else:
                own = Words(self.command) if self.command else None
                identify_programs(revision, self.campaign, self.kb, own)
            return revision

    @cached_property
    def plan(self) -> Plan:
        """With only the inputs that the file lists."""
        plan = plan_of(self.campaign, self.revision, self.kb)
        return msgspec.structs.replace(plan, inputs=self.file.inputs)

    @cached_property
    def settings(self) -> str:
        """A digest of all that decides when there is nothing left to explore."""
        file, allocation = self.file, self.campaign.recipe.sizing and current_allocation()
        parts = (self.revision.id, self.plan.space, file.baseline, file.inputs, file.input_keys)
        groups = (file.learn.input_factor, file.learn.max_inputs)
        return digest((*parts, *groups, file.goal, file.search, file.model, allocation))

    @cached_property
    def node_type(self) -> str:
        return node_type()

    @cached_property
    def restricted_fields(self) -> set[str]:
        """The input fields that decide which configurations are valid."""
        names = self.campaign.definition.names
        names |= sizing.names if (sizing := self.campaign.recipe.sizing) else set()
        return names & self.campaign.inputs[0].keys()

    def groups(self) -> InputGroups:
        return InputGroups(self.file.inputs, self.file.input_keys, self.file.learn.input_factor)

    def complete(self, given: Mapping[str, Value]) -> Input:
        """The campaign's fields. One may be left out if the file's inputs do not differ in it."""
        fields: Input = {}
        for name, usual in self.campaign.inputs[0].items():
            if name not in given and len({each[name] for each in self.file.inputs}) != 1:
                raise BadInput(f"the input field '{name}' needs a value")
            value = fields[name] = given.get(name, usual)
            if is_number(usual) != is_number(value) and name not in self.file.input_keys:
                wanted = "a number" if is_number(usual) else "text"
                raise BadInput(f"the input field '{name}' must be {wanted}, not {value!r}")
            if is_number(value) and not math.isfinite(value):
                raise BadInput(f"the input field '{name}' must be finite, not {value}")
        return fields

    def check_fields(self, stored: Plan | None) -> None:
        """A mistyped field would start a new revision, and set everyone's results aside."""
        if self.file.inputs or not stored or stored.summary.knobs != self.plan.summary.knobs:
            return
        known, given = stored.inputs[0] if stored.inputs else {}, self.example
        if known.keys() != given.keys() or any(
            is_number(known[name]) != is_number(given[name])
            for name in known.keys() - self.file.input_keys
        ):
            raise BadInput(
                f"{self.kb.name} is for inputs such as '{describe(known)}', and this is "
                f"'{describe(given)}'. To change their fields, list [[inputs]] in {self.path.name}"
            )

    def space_for(self, fields: Input) -> Space:
        """Within this job's allocation. Its use raises BadInput if nothing is valid."""
        used = {name: fields[name] for name in self.restricted_fields}
        if len(self._spaces) > _MOST_SPACES:
            self._spaces.clear()
        if key_of(used) not in self._spaces:
            sizing = self.campaign.recipe.sizing
            fitting = [FitsAllocation(sizing, current_allocation())] if sizing else []
            self._spaces[key_of(used)] = Space(self.campaign.definition, used, *fitting)
        return self._spaces[key_of(used)]

    def allows(self, knobs: Configuration, fields: Input) -> bool:
        return bool(self.space_for(fields).allows([knobs])[0])

    def first_design(self, fields: Input) -> list[Row]:
        if (key := key_of(fields)) not in self._first_designs:
            index = self.file.inputs.index(fields) if fields in self.file.inputs else 0
            self._first_designs[key] = first_design(self.campaign, self.space_for(fields), index)
        return self._first_designs[key]

    def fallback(self, fields: Input, avoided: Collection[Key]) -> Configuration:
        """For a run that has neither an order nor knowledge: the baseline, or a middling one."""
        space, baseline = self.space_for(fields), self.campaign.baseline
        quantiles = np.random.default_rng(0).random((_FALLBACKS, len(space.domains)))
        quantiles[0] = 0.5
        options = [baseline] if baseline and self.allows(baseline, fields) else []
        if options and len(avoided) > 2:  # so much has failed that the cause lies elsewhere
            return options[0]
        options += map(space.configuration, space.at(quantiles).tolist())
        return next((knobs for knobs in options if key_of(knobs) not in avoided), options[0])

    def observation(self, knobs: Configuration, fields: Input, **more: Any) -> Observation:
        usual: dict[str, Any] = {"id": uuid.uuid4().hex, "phase": "exploit", "node_seconds": 0.0}
        return Observation(
            time=time.time(),
            revision=self.revision.id,
            knobs={name: knobs[name] for name in self.campaign.definition.knobs},
            input=fields,
            host=host_name(),
            node_type=self.node_type,
            origin="step" if self.is_application else "run",
            **usual | more,
        )
