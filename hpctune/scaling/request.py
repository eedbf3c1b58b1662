"""What the user has asked of `scale`, as the jobs that measure it."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpctune.campaign.start import HPCTUNE
from hpctune.campaign.trial_jobs.starting import AS_JOB
from hpctune.campaign.trial_jobs.submission import Submission, limits_for, time_limit
from hpctune.errors import BadInput
from hpctune.knowledge.storage.paths import kb_path
from hpctune.scaling.climbing import doubling
from hpctune.scaling.file import FileProgram
from hpctune.scaling.line import LineOptions, LineProgram
from hpctune.scaling.study import Study
from hpctune.slurm.sbatch_options import value_of, whole_nodes, without

DEFAULT_SECONDS = 3600


@dataclass(frozen=True, kw_only=True)
class ScaleRequest:
    file: Path | None
    words: Sequence[str]  # the launch line, without a file
    max_nodes: int
    efficiency: float
    nodes: Sequence[int] = ()  # the sizes; none to double them
    kb: Path | None = None
    seconds: float | None = None
    is_weak: bool = False
    fields: Mapping[str, str] = field(default_factory=dict)
    sbatch: Sequence[str] = ()
    line: LineOptions = field(default_factory=LineOptions)

    def command(self) -> list[str]:
        """That of each job, which starts in the same folder."""
        values = {
            "max-nodes": self.max_nodes,
            "efficiency": self.efficiency,
            "nodes": ",".join(map(str, self.nodes)),
            "kb": self.kb and self.kb.absolute(),
            "time": self.seconds and f"{self.seconds:.0f}s",
            **vars(self.line),
        }
        return [
            *(*HPCTUNE, "scale", AS_JOB, *["--weak"] * self.is_weak),
            *(f"--{name}={value}" for name, value in values.items() if value),
            *(f"--input={name}={text}" for name, text in self.fields.items()),
            *(f"--sbatch={shlex.quote(word)}" for word in self.sbatch),
            *([str(self.file.absolute())] if self.file else ["--", *self.words]),
        ]


@dataclass(frozen=True)
class Prepared:
    submission: Submission
    study: Study
    input: Mapping[str, str]  # the fields that all sizes share
    notes: Sequence[str]

    @property
    def most_node_hours(self) -> float:
        return sum(self.study.sizes) * self.study.seconds / 3600


def prepare(request: ScaleRequest, is_in_job: bool = False) -> Prepared:
    """Raises BadInput. A job has its sizes and its time from its arguments, not from Slurm."""
    if not 0 < request.efficiency <= 1:
        raise BadInput(f"--efficiency is a share such as 0.7, and cannot be {request.efficiency}")
    program: FileProgram | LineProgram
    if request.file:
        program = FileProgram(request.file, request.fields, request.is_weak)
        own = without(program.sbatch_options, "--nodes", "--ntasks")
        options = [*own, *request.sbatch]
    else:
        program = LineProgram(request.words, request.line, request.is_weak)
        options = [*whole_nodes(request.sbatch), *program.sbatch_options, *request.sbatch]
    for name in ("--nodes", "--ntasks", "--chdir"):
        if value_of(request.sbatch, name) is not None:
            raise BadInput(f"scale sets sbatch's {name} itself, so --sbatch cannot have it")
    notes = []
    if not is_in_job:
        limits = limits_for(without(options, "--time"))
        seconds = request.seconds or time_limit(options) or DEFAULT_SECONDS
        listed = request.nodes or program.listed_sizes
        wanted = listed or doubling(max(limits.min_nodes, program.least_nodes), request.max_nodes)
        wanted = sorted({nodes for nodes in wanted if nodes <= request.max_nodes})
        sizes = [nodes for nodes in wanted if limits.min_nodes <= nodes <= limits.max_nodes]
        allowed = f"the partition takes jobs of {limits.min_nodes} to {limits.max_nodes} nodes"
        if not sizes:
            raise BadInput(f"no size is left: --max-nodes is {request.max_nodes}, and {allowed}")
        notes += [f"{allowed}, so other sizes are left out"] * (sizes != wanted)
        request = replace(
            request,
            nodes=sizes,
            seconds=60 * math.ceil(min(seconds, limits.seconds or seconds) / 60),
            kb=kb_path(request.kb, f"{program.name}-scaling"),
        )
    assert request.kb and request.seconds
    program.prepare(request.nodes, request.kb)
    sizes = [nodes for nodes in request.nodes if program.can_run(nodes)]
    study = Study(program, sizes, request.efficiency, request.seconds)
    options = without(options, "--time")
    submission = Submission(program.name, request.kb, request.command(), options, 1, study)
    return Prepared(submission, study, program.common_input, [*program.notes, *notes])
