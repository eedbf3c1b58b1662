"""What a job's trials would measure: its recipe's knobs, its progress line and its input."""

from dataclasses import dataclass, replace
from typing import Any

from hpctune.errors import blame
from hpctune.self_tuning.campaign_file import campaign_tables
from hpctune.self_tuning.command import UserCommand
from hpctune.self_tuning.options import NoTrials, Options
from hpctune.self_tuning.progress_line import Finding
from hpctune.self_tuning.recipes.catalog import GENERAL, RecipeFile
from hpctune.self_tuning.recipes.plan import Declined, Plan, plan_for
from hpctune.self_tuning.studies.study import TOTAL
from hpctune.spec.campaign import Campaign, campaign_of
from hpctune.spec.decoding import decode_table
from hpctune.spec.schema import CampaignFile
from hpctune.spec.trial.placeholders import escaped
from hpctune.spec.values import Input


@dataclass(frozen=True)
class Workload:
    name: str
    command: UserCommand
    plan: Plan
    progress: dict[str, Any]  # empty until a progress line is known
    total: float | None
    is_total_own: bool = True  # and not that of an earlier job

    @classmethod
    def of(cls, command: UserCommand, recipe: RecipeFile, options: Options) -> "Workload":
        job = command.job
        try:
            plan = plan_for(recipe, job)
        except Declined as reason:
            raise NoTrials(str(reason)) from None
        progress, total = dict(plan.progress or {}), plan.total
        if options.progress is not None and options.progress != progress.get("regex"):
            progress, total = {"regex": options.progress}, None
        name = job.name if recipe.name == GENERAL else recipe.name
        return cls(name, command, plan, progress, options.total or total)

    @property
    def regex(self) -> str:
        return str(self.progress.get("regex", ""))

    @property
    def fields(self) -> Input:
        total = self.total and (int(self.total) if self.total == int(self.total) else self.total)
        return self.plan.fields | ({TOTAL: total} if total and self.progress else {})

    @property
    def own_total(self) -> float | None:
        return self.total if self.is_total_own else None

    def with_progress(self, finding: Finding, is_own: bool) -> "Workload":
        progress = {"regex": finding.regex} | (
            {"file": escaped(finding.file)} if finding.file else {}
        )
        total, is_own = self.total or finding.total, is_own or bool(self.total)
        return replace(self, progress=progress, total=total, is_total_own=is_own)

    def tables(self, fields: Input) -> dict[str, Any]:
        progress = {key: value for key, value in self.progress.items() if key != "total"}
        return campaign_tables(self.name, self.command, self.plan, progress, fields)

    def campaign(self, fields: Input) -> Campaign:
        """It names no sources, since its revision is not made of the command's words."""
        with blame("the trials' campaign"):
            file = decode_table(self.tables(fields) | {"sources": []}, CampaignFile)
            return campaign_of(file, self.command.job.folder / f"{self.name}.toml")
