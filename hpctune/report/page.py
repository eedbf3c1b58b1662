"""One HTML page about a knowledge base, which loads nothing from elsewhere."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from hpctune.errors import BadInput, HpctuneError
from hpctune.exploration.cost.wording import notes
from hpctune.knowledge.history import History, load_history
from hpctune.knowledge.job_kinds import job_kind, shown_kind
from hpctune.knowledge.storage.experts import standing_experts
from hpctune.knowledge.storage.verdicts import standing_verdicts
from hpctune.report import charts, threads, traces
from hpctune.report.answer import Headline
from hpctune.report.blocks import Block, Section, Text
from hpctune.report.failures import failures
from hpctune.report.inputs import inputs
from hpctune.report.knobs import knobs
from hpctune.report.predictions import predictions
from hpctune.report.progress import progress
from hpctune.report.results import ReportData, ShownStudy
from hpctune.report.scaling import ScalingSection
from hpctune.report.surface import Surface
from hpctune.report.tradeoffs import check_metrics, tradeoffs
from hpctune.sizing.advice import Question

# Control characters, and bytes of a path that are no text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_STOPS = {
    "failed": "was stopped by an error",
    "max_node_hours": "stopped at max_node_hours",
}
_Part = tuple[str, str, Iterable[Block]]


class Page:
    def __init__(
        self,
        kb: Path | None,
        fields: Mapping[str, str] | None = None,
        node_type: str | None = None,
        trace: Path | None = None,
        kind: int = 1,
        metrics: Sequence[str] = (),
        size_goal: Mapping[str, float] | None = None,
    ) -> None:
        """`size_goal` has the `efficiency` or `deadline` by which to choose a size, if any."""
        self._lines = traces.read(trace) if trace else []
        whole = load_history(kb) if kb else History()
        self._history, self._shown_kind = job_kind(whole, kind), shown_kind(whole, kind)
        self._kb, plan = kb and kb.absolute(), self._history.latest_plan
        self._name = plan.summary.name if plan else (kb or trace or Path()).absolute().stem
        self._results: ReportData | None = None
        self._study: ShownStudy | None = None
        if self._kb and plan and plan.trials_compete:
            self._results = ReportData(self._kb, self._history)
            self._study = self._results.study(fields or {}, node_type)
        elif fields or node_type:
            raise BadInput("--input and --node-type go with the knowledge base of a campaign")
        self._metrics = list(dict.fromkeys(metrics))
        if self._study:
            check_metrics(self._study, self._metrics)
        elif metrics:
            raise BadInput("--metric needs a campaign's knowledge base with a successful trial")
        winner = self._study.winner if self._study else None
        self._answer = self._results and Headline(self._results, winner)
        self._scaling: ScalingSection | None = None
        if self._results:
            question = Question(input=fields or {}, node_type=node_type, job_kind=kind)
            self._scaling = ScalingSection.of(whole, question, size_goal or {})
        elif size_goal:
            raise BadInput("--efficiency and --deadline need the knowledge base of a campaign")

    def fields(self) -> dict[str, Any]:
        fields = self._answer.fields() if self._answer else {}
        return fields | ({"advice": self._scaling.advice.fields()} if self._scaling else {})

    def html(self) -> str:
        with charts.drawing():
            sections = [Section(id, title, list(blocks)) for id, title, blocks in self._parts()]
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("hpctune.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        records = self._history.records or self._lines
        page = environment.get_template("page.html").render(
            name=self._name,
            kb=self._kb,
            latest=time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(records[-1].time))
            if records
            else "",
            version=version("hpctune"),
            sections=[section for section in sections if section.blocks],
            kind=lambda block: type(block).__name__,
        )
        return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", page)

    def write(self, output: Path) -> None:
        _write(output, self.html().encode())

    @property
    def has_figure(self) -> bool:
        return self._scaling is not None

    def write_figure(self, output: Path) -> None:
        """The scaling section's."""
        if not self._scaling:
            raise BadInput("there is no scaling figure: that takes two measured numbers of nodes")
        if (kind := output.suffix.lower()[1:]) not in charts.IMAGE_KINDS:
            raise BadInput(f"the figure's name must end in .{', .'.join(charts.IMAGE_KINDS)}")
        with charts.drawing():
            _write(output, charts.image(self._scaling.figure(), kind))

    def _parts(self) -> Iterator[_Part]:
        history, results, study = self._history, self._results, self._study
        standing = standing_verdicts(history.records)
        fitted = list(standing_experts(history.records).values())
        scaling = self._scaling
        is_about_size = bool(scaling and scaling.is_the_question)
        if scaling and is_about_size:
            yield "answer", "The answer", [*self._state(), *scaling.answer()]
        elif self._answer:
            yield "answer", "The answer", [*self._state(), *self._answer.blocks()]
        elif self._kb:
            answer = threads.thread_answer(self._kb, standing, fitted)
            yield "answer", "The answer", [*self._state(), *answer]
        if scaling:
            chart = charts.chart(scaling.figure(), scaling.caption())
            yield "scaling", "Scaling", scaling.blocks(chart)
        if results and study and not is_about_size:  # these are about the goal's winner
            surface = Surface.of(study, results.plan.space)
            objective = results.summary.goal.objective
            yield "progress", "Progress", progress(study)
            yield "knobs", "Which knobs matter", knobs(study, surface)
            yield "trade-offs", "Trade-offs", tradeoffs(study, self._metrics)
            validation = predictions(objective, surface, history.models())
            yield "predictions", "Predicted against measured", validation
            yield "inputs", "The best for each input", inputs(results, study)
        yield "verdicts", "Regions", threads.verdicts(standing)
        observations = history.real_observations() if history.latest_plan else []
        if observations and not results:
            yield "scaling", "Scaling", threads.scaling(observations)
        yield "experts", "Experts", threads.validation(fitted)
        if self._lines:
            yield "trace", "Team sizes over time", traces.team_sizes(self._lines)
        if observations:
            yield "failures", "Failures", failures(list(history.as_shown(observations)))

    def _state(self) -> Iterator[Block]:
        history = self._history
        if history.latest_plan and (state := history.state()) not in ("finished", "production"):
            ending = _STOPS.get(state, "has not finished")
            if (stop := history.stop()) and stop.allowance is not None:
                ending = "has spent the time that it was allowed"
            yield Text(f"The campaign {ending}, so this is its state so far.", "caution")
        if self._shown_kind:
            yield Text(f"T{self._shown_kind[1:]}.", "note")
        for note in notes(history.stop() if history.latest_plan else None):
            yield Text(f"{note[0].upper()}{note[1:]}.", "note")


def _write(output: Path, content: bytes) -> None:
    try:
        output.write_bytes(content)
    except OSError as error:
        raise HpctuneError(f"cannot write {output}: {error.strerror}") from None


def check_output(output: Path) -> None:
    """Refuse to overwrite a knowledge base or a campaign file."""
    if output.is_dir():
        raise BadInput(f"{output} is a folder; name a file such as {output / 'report.html'}")
    if output.suffix.lower() == ".pdf":
        raise BadInput("the report is an .html file, which a browser can print as PDF")
    if output.is_file() and output.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"{output} exists, and only an .html file is replaced")
