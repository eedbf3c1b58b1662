"""A launch line as the program of a scaling study.

A recipe's knobs depend on the job's nodes, so each job makes the campaign of its own size, and adds
that to the knowledge base's plan.
"""

import logging
import math
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from msgspec import structs

from hpctune.campaign.jobs.job_list import TrialQueue
from hpctune.campaign.trial_jobs.sizes import NODES
from hpctune.campaign.trial_jobs.submission import Loaded
from hpctune.errors import BadInput, HpctuneError, blame
from hpctune.execution.confinement.mechanisms import why_unconfined
from hpctune.execution.source_watch import file_digest
from hpctune.exploration.plan_record import is_same_plan, plan_of
from hpctune.exploration.revision import Revision, digest
from hpctune.folder_access import make_folder
from hpctune.knowledge.history import History, load_history
from hpctune.knowledge.points import has_worked
from hpctune.knowledge.records import Plan
from hpctune.knowledge.storage.paths import trials_folder, work_folder
from hpctune.knowledge.storage.store import Store
from hpctune.machine import inherited_environment
from hpctune.scaling.launcher import starts_own_tasks, unsized
from hpctune.scaling.program import WORK, of_size
from hpctune.self_tuning import progress_line
from hpctune.self_tuning.command import UserCommand
from hpctune.self_tuning.launch_line.reading import read_line
from hpctune.self_tuning.options import NoTrials, Options
from hpctune.self_tuning.recipes.catalog import find_recipe, locate
from hpctune.self_tuning.recipes.facts import GIVEN, LAYOUT
from hpctune.self_tuning.recipes.loading import load_recipe
from hpctune.self_tuning.workload import Workload
from hpctune.spec.campaign import Campaign, campaign_of
from hpctune.spec.decoding import decode_table
from hpctune.spec.schema import CampaignFile
from hpctune.spec.search_space.space import Space
from hpctune.spec.trial.placeholders import escaped
from hpctune.spec.trial.progress import Progress
from hpctune.spec.trial.resources import Size
from hpctune.spec.values import Configuration, Input

BUDGET = 12  # configurations at the first size
_WHOLE_SECONDS = 120.0  # a run that outlasts such a job is worth a search for its progress line
_PROBE_SECONDS = 60.0
_LARGEST_INPUT = 2**27  # bytes of a file among the arguments that are read to notice a change
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LineOptions:
    recipe: str | None = None
    progress: str | None = None
    total: float | None = None
    stdin: Path | None = None


class LineProgram:
    size_knob, least_nodes, listed_sizes = NODES, 1, ()
    repeats: int | None = None

    def __init__(self, words: Sequence[str], options: LineOptions, is_weak: bool) -> None:
        self._options, self.is_weak = options, is_weak
        self._words, self.sbatch_options, self.notes = unsized(words)
        self._line = line = read_line(self._words_for(1))
        program = PurePath(line.program).name
        named = options.recipe
        self._recipe = locate(named) if named else find_recipe(program, line.arguments, None)
        self.name = self._recipe.name if self._recipe and not named else program
        self._knobs = [LAYOUT, *load_recipe(self._recipe).knobs] if self._recipe else []
        if self._recipe:
            self.notes.append(f"the recipe '{self._recipe.name}' is tuned at each size")
        if not is_weak and line.arguments != read_line(self._words_for(2)).arguments:
            self.notes.append("the arguments have {nodes}; if the work grows with it, give --weak")
        if options.progress is not None:
            with blame("--progress"):
                Progress(regex=options.progress).check((), ())
        self._campaign: Campaign | None = None
        self.common_input: dict[str, str] = {}

    def prepare(self, sizes: Sequence[int], kb: Path) -> None:
        line, self._kb = self._line, kb
        program = shutil.which(line.program) or shutil.which(f"./{line.program}")
        if not (program or line.container):
            raise BadInput(f"the program '{line.program}' was not found")
        self._is_script = starts_own_tasks(line)
        if self._is_script:
            self.notes.append(f"{line.program} starts its own tasks, so its runs write real files")
        # An unconfined run may write the files that it names.
        named = [*line.arguments, str(self._options.stdin or "")] * (not self._is_script)
        inputs = [p for p in map(Path, named) if os.path.isfile(p)]  # noqa: PTH113
        files = [*map(Path, filter(None, [program])), *filter(_is_small, inputs)]
        settings = [self._words, self.sbatch_options, self._options, self.is_weak, Path.cwd()]
        self._digests = {"command": digest(ascii(settings))}
        for path in files:
            with suppress(OSError):
                self._digests[f"file {path.name}"] = file_digest(path)

    @property
    def revision(self) -> str:
        return digest(self._digests)

    def load(self, queue: TrialQueue, nodes: int) -> Loaded:
        try:
            command = UserCommand.read(read_line(self._words_for(nodes)), inherited_environment())
            command = replace(command, job=replace(command.job, stdin=self._options.stdin))
            tables = self._recipes_tables(command) or self._plain_tables(command, queue)
        except NoTrials as reason:
            raise HpctuneError(str(reason)) from None
        knobs = {name: [GIVEN] for name in self._knobs} | tables.get("knobs", {}) | {NODES: [nodes]}
        tables |= {
            "name": self.name,
            "knobs": knobs,
            "baseline": {name: values[0] for name, values in knobs.items()},
            "inputs": [tables.get("inputs", [{}])[0] | ({WORK: nodes} if self.is_weak else {})],
            "search": {"budget": BUDGET},
            "sources": [],
        }
        file = decode_table(tables, CampaignFile)
        self._campaign = campaign_of(file, Path.cwd() / f"{self.name}.toml")
        self._revision = revision = Revision(self._campaign)
        revision.id, revision.digests = self.revision, self._digests

        def size_of(knobs: Configuration) -> Size:
            tasks, _, cpus = str(knobs.get(LAYOUT)).partition("x")
            if cpus and command.job.launcher:
                return Size(int(tasks), int(cpus), nodes)
            is_known = command.job.launcher and command.job.nodes == nodes
            return Size(command.job.tasks * bool(is_known), command.job.cpus_per_task or 0, nodes)

        return Loaded(self._campaign, revision, size_of)

    def record_plan(self, store: Store, queue: TrialQueue) -> None:
        if self._campaign:
            earlier = store.history.latest_plan
            plan = _merged(plan_of(self._campaign, self._revision, store.kb), store.history)
            if not (earlier and is_same_plan(plan, earlier)):
                store.append(structs.replace(plan, **store.stamp()))

    def at(self, nodes: int, queue: TrialQueue) -> Campaign:
        assert self._campaign
        return self._campaign

    def configurations(self, nodes: int, history: History, queue: TrialQueue) -> int | None:
        if (plan := history.latest_plan) and plan.summary.revision == self.revision:
            with suppress(BadInput):
                return min(Space(of_size(plan.space, NODES, nodes), plan.inputs[0]).size, BUDGET)
        return None

    def can_run(self, nodes: int) -> bool:
        return True

    def needs(self, nodes: int, queue: TrialQueue) -> tuple[int, int]:
        return 0, 0

    def has_input(self, fields: Input) -> bool:
        return True

    def carried(self, knobs: Configuration, nodes: int) -> Configuration:
        tasks, _, threads = str(knobs.get(LAYOUT)).partition("x")
        if not threads:
            return knobs | {NODES: nodes}
        layout = f"{int(tasks) * nodes // int(str(knobs[NODES]))}x{threads}"
        return knobs | {NODES: nodes, LAYOUT: layout}

    def first_seconds(self, queue: TrialQueue) -> float:
        is_unknown = not (self._recipe or self._options.progress or self._is_script)
        has_tried = any(each.outlasted for each in queue.waiting) or self._finding_file.exists()
        return _WHOLE_SECONDS if is_unknown and not has_tried else math.inf

    @property
    def _finding_file(self) -> Path:
        return work_folder(self._kb) / f"progress-{self.revision}.json"

    def _words_for(self, nodes: int) -> list[str]:
        return [word.replace(f"{{{NODES}}}", str(nodes)) for word in self._words]

    def _recipes_tables(self, command: UserCommand) -> dict[str, Any] | None:
        if not self._recipe or self._is_script:
            return None
        options = Options(progress=self._options.progress, total=self._options.total)
        try:
            if why := why_unconfined():
                raise NoTrials(why)
            workload = Workload.of(command, self._recipe, options)
        except NoTrials as reason:
            _log.warning("the line runs as it is, since %s", reason)
            return None
        # The limits of this job are not those of the real run.
        job = replace(command.job, memory=None)
        workload = replace(workload, command=replace(command, job=job))
        return workload.tables(workload.fields)

    def _plain_tables(self, command: UserCommand, queue: TrialQueue) -> dict[str, Any]:
        job, trial = command.job, dict[str, Any]()
        words = [*command.before_program(None), *map(escaped, [job.program, *job.arguments])]
        if self._is_script or why_unconfined():
            words.remove("{confine}")
        else:
            trial["confine"] = {"folder": str(job.folder)}
        if job.stdin:
            trial["stdin"] = escaped(str(job.stdin))
        tables = {"command": words, "trial": trial}
        progress: dict[str, Any] = {"regex": self._options.progress, "total": self._options.total}
        if not progress["regex"] and "confine" in trial and (found := self._find(command, queue)):
            total = self._options.total or found.total
            progress = {"regex": found.regex, "file": escaped(found.file or ""), "total": total}
        given = {key: value for key, value in progress.items() if value}
        return tables | ({"progress": given} if "regex" in given else {})

    def _find(self, command: UserCommand, queue: TrialQueue) -> progress_line.Finding | None:
        """Only for a long run, and only before there are whole runs to compare with."""
        finding = progress_line.recall(self._finding_file)
        is_due = not finding and any(each.outlasted for each in queue.waiting)
        if is_due and not has_worked(load_history(self._kb).trials()):
            make_folder(scratch := trials_folder(self._kb.resolve()))
            finding = progress_line.Finding()
            with suppress(NoTrials):  # the trial will tell why it fails
                finding = progress_line.search(command, _PROBE_SECONDS, scratch)
            progress_line.remember(self._finding_file, finding)
            found = f"the progress line is '{finding.regex}'"
            _log.info("%s", found if finding.regex else "found no progress line; each run is whole")
        return finding if finding and finding.regex else None


def _is_small(path: Path) -> bool:
    return path.stat().st_size <= _LARGEST_INPUT


def _merged(own: Plan, history: History) -> Plan:
    """The plan of one size, joined with that of the other sizes."""
    assert own.summary.baseline
    nodes, knobs = own.summary.baseline[NODES], own.space.knobs
    rules = [*own.space.restrictions, *(f"{k} in {list(v)!r}" for k, v in _lists(own).items())]
    prefix = f"{NODES} != {nodes} or "
    restrictions, inputs, summary = [f"{prefix}({rule})" for rule in rules], own.inputs, own.summary
    earlier = history.latest_plan
    is_joined = earlier and earlier.summary.revision == summary.revision
    if earlier and is_joined:
        before = _lists(earlier)
        knobs = {k: tuple(dict.fromkeys((*before.get(k, ()), *v))) for k, v in _lists(own).items()}
        restrictions[:0] = (r for r in earlier.space.restrictions if not r.startswith(prefix))
        alike = (each for each in earlier.inputs if each.keys() == inputs[0].keys())
        inputs = (*(each for each in alike if each != inputs[0]), *inputs)
        if has_worked(history.trials()):
            summary = structs.replace(summary, baseline=earlier.summary.baseline)
    space = structs.replace(own.space, knobs=knobs, restrictions=tuple(restrictions))
    sizes = {nodes, *(o.knobs[NODES] for o in history.trials())} if is_joined else {nodes}
    most = min(Space(space, inputs[0]).size, BUDGET * len(sizes))
    return structs.replace(
        own,
        summary=structs.replace(summary, restrictions=space.restrictions),
        space=space,
        inputs=inputs,
        planned=own.planned * len(inputs) if WORK in inputs[0] else (most,) * len(inputs),
        usage=None,
    )


def _lists(plan: Plan) -> dict[str, tuple[Any, ...]]:
    return {name: v for name, v in plan.space.knobs.items() if isinstance(v, tuple)}
