"""A training file as a campaign, so that the loop, the journal and the executors run it."""

import json
import logging
import os
import sys
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import msgspec

from hpctune.campaign.preflight import check_machine
from hpctune.campaign.start import Request
from hpctune.errors import BadInput, blame
from hpctune.execution.trial import Executor
from hpctune.exploration.revision import Revision
from hpctune.exploration.sources import source_files
from hpctune.launch.threads.preload import preloading
from hpctune.spec.campaign import Campaign, campaign_of
from hpctune.spec.schema import CampaignFile, SearchTable
from hpctune.spec.trial.commands import Words
from hpctune.spec.values import Configuration
from hpctune.threads.replay import library
from hpctune.threads.training.file import Training, as_line, load_training
from hpctune.threads.training.sweep import all_settings, sampled

_log = logging.getLogger(__name__)
_SECONDS_AROUND_TRIAL = 0.15  # to start its programs, if they start quickly


@dataclass(frozen=True)
class Cost:
    processors: int
    trials: int
    full_sweep: int  # trials
    node_seconds: float

    def __str__(self) -> str:
        extent = "all" if self.trials == self.full_sweep else f"a sample of {self.full_sweep:,}"
        return (
            f"{self.trials:,} trials ({extent}) for nodes of {self.processors} processors: about "
            f"{timedelta(seconds=round(self.node_seconds))} on one node, or "
            f"{self.node_seconds / 3600:.2g} node-hours, plus the programs' own start-up"
        )


@dataclass(frozen=True)
class TrainingRequest(Request):
    @cached_property
    def training(self) -> Training:
        return load_training(self.file)

    def words(self) -> list[str]:
        return ["threads", "train", str(self.file.absolute())]

    def uses_steps(self) -> bool:
        return False

    def needs_whole_job(self) -> bool:
        return False

    def prepare(self, may_submit: bool = False) -> tuple[Campaign, Path, Revision]:
        library()  # fail now if it is missing, rather than after the trials
        training = self.training
        campaign = self._campaign(2)  # until the nodes are known
        kb, recipe, sources = self.kb_for(campaign), campaign.recipe, set[Path]()
        for table in ("programs", "workloads"):
            for name, command in getattr(training, table).items():
                alone = replace(recipe, command=command)
                check_machine(replace(campaign, recipe=alone), command_key=f"{table}.{name}")
                sources.update(source_files(alone, training.file.sources))
        # Where hpctune and Python are installed has no bearing on what was measured.
        lasting = ("threads train", f"{training.file.seconds:g}")
        file = msgspec.structs.replace(campaign.file, command=lasting)
        described = replace(campaign, file=file, recipe=replace(recipe, command=Words(lasting)))
        return campaign, kb, Revision(described, sorted(sources))

    def for_executor(self, campaign: Campaign, executor: Executor) -> Campaign:
        width = min(worker.cpus for worker in executor.workers)
        _log.info("%s", self.cost(width))
        return self._campaign(width)

    def cost(self, width: int | None = None) -> Cost:
        """By default for this machine."""
        training, width = self.training, width or len(os.sched_getaffinity(0))
        everything = all_settings(training.programs, training.workloads, width)
        trials = len(self._trials(width))
        seconds = trials * (training.file.seconds + _SECONDS_AROUND_TRIAL)
        return Cost(width, trials, sum(len(s.teams(width)) for s in everything), seconds)

    def _trials(self, width: int) -> list[Configuration]:
        training, file = self.training, self.training.file
        if width < 2:
            raise BadInput("training needs two processors, and has one; ask Slurm for --exclusive")
        settings = all_settings(training.programs, training.workloads, width)
        programs = {name: as_line(command) for name, command in training.programs.items()}
        workloads = {name: as_line(command) for name, command in training.workloads.items()}
        with blame(str(self.file)):
            chosen = sampled(settings, width, file.budget, file.seed)
        return [
            {
                **setting._asdict(),
                "threads": threads,
                "waiting": waiting,
                "command": programs[setting.program],
                "workload_command": workloads[setting.workload] if setting.workload_threads else "",
            }
            for setting in chosen
            for threads, waiting in setting.teams(width)
        ]

    def _campaign(self, width: int) -> Campaign:
        file, trials = self.training.file, self._trials(width)
        variables = preloading("default", "", {})
        options = {name: f"{{{name}}}" for name in trials[0]} | {
            "build_dir": "{build_dir}" if file.build else "",
            "seconds": str(file.seconds),
            "startup": str(file.startup),
            "preloading": json.dumps(variables),
        }
        script = [sys.executable, "-I", "-S", str(Path(__file__).with_name("trial.py"))]
        command = Words([*script, *(f"{name}={value}" for name, value in options.items())])
        as_campaign = CampaignFile(
            name=file.name,
            command="true",
            shell=file.shell,
            setup=file.setup,
            build=file.build,
            sources=file.sources,
            env=file.env,
            search=SearchTable(budget=len(trials), repeats=1, prune=False, seed=file.seed),
        )
        listing = {name: [trial[name] for trial in trials] for name in trials[0]}
        with blame(str(self.file)):
            campaign = campaign_of(as_campaign, self.file, listing)
        recipe = replace(campaign.recipe, command=command, keeps_output=True)
        return replace(campaign, recipe=recipe, trials_compete=False)
