"""What a campaign is likely to cost in all, before it runs or resumes."""

from dataclasses import dataclass

from hpctune.exploration.confirmation import TYPICAL_RUNS, current_series
from hpctune.exploration.cost.wording import roughly
from hpctune.exploration.planner import is_tried
from hpctune.knowledge.history import History
from hpctune.knowledge.points import Histories
from hpctune.knowledge.records import IMPORTED, Plan
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import key_of


@dataclass(frozen=True)
class ExpectedCost:
    node_hours: float | None  # None while no trial has shown what one costs
    text: str  # with what it rests on


def expected_cost(campaign: Campaign, history: History, revision: str) -> ExpectedCost:
    limit = campaign.file.search.max_node_hours
    trials = [o for o in history.all_runs() if o.revision != IMPORTED and not o.is_small]
    trials = [o for o in trials if o.origin == "campaign"]
    if not trials:
        return ExpectedCost(None, _unmeasured(campaign) + _limit_text(limit))
    is_resumed = any(o.revision == revision for o in trials)
    basis = revision if is_resumed else trials[-1].revision
    plan = [r for r in history.records if isinstance(r, Plan) and r.summary.revision == basis][-1]
    trials = [o for o in trials if o.revision == basis]
    count, spent = len(trials), history.node_seconds(plan) / 3600
    # With [progress], a study's first trial runs for longer than the others will.
    usual = 1 - sum(o.surplus for o in trials) / (sum(o.elapsed for o in trials) or 1)
    left = _trials_left(campaign, history, plan if is_resumed else None)
    total = spent * is_resumed + spent * usual / count * left
    if limit:
        total = min(total, max(limit, spent * is_resumed))
    if not left:
        return ExpectedCost(total, f"{spent:.3g} node-hours are spent, and no trial is left")
    source = f"the {count:,} trials so far, which cost {spent:.3g}"
    if not is_resumed:
        source = f"{count:,} trials of an earlier command or build"
    less = "; less if the search stops early" * campaign.file.search.stop_early
    text = f"about {roughly(total)} node-hours in all, going by {source}{less}"
    return ExpectedCost(total, text + _limit_text(limit))


def _trials_left(campaign: Campaign, history: History, plan: Plan | None = None) -> int:
    """After those of `plan`, on the node type that has come furthest."""
    repeats, left = campaign.file.search.repeats, 0
    studies = history.studies(plan) if plan else {}
    stop = history.stop() if plan and plan is history.plan else None
    ended = [e.input for e in stop.ended_early] if stop and campaign.file.search.stop_early else []
    for fields, space in zip(campaign.inputs, campaign.spaces, strict=True):
        own = [study for (_, key), study in studies.items() if key == key_of(fields)]
        tried = max((sum(map(is_tried, study.values())) for study in own), default=0)
        fresh = 0 if fields in ended else max(campaign.planned(space) - tried, 0)
        is_confirmed = repeats == 1 or (not fresh and stop and stop.reason == "finished")
        begun = 0 if fresh else max(map(_confirming_trials, own), default=0)
        left += fresh * (repeats or 1) + (0 if is_confirmed else max(TYPICAL_RUNS - begun, 1))
    return left


def _confirming_trials(study: Histories) -> int:
    series = current_series(study)
    return sum(o.phase == "confirm" and o.series == series for h in study.values() for o in h)


def _unmeasured(campaign: Campaign) -> str:
    trials, timeout = _trials_left(campaign, History()), campaign.recipe.timeout
    if campaign.recipe.sizing or not timeout:
        rule = f"{roughly(trials / 60)} node-hours for each minute that a trial takes on one node"
    else:
        rule = f"{roughly(trials * timeout / 3600)} node-hours if every trial reaches its timeout"
    further = ", plus builds" * bool(campaign.recipe.build)
    further += ", plus the small inputs' trials" * bool(campaign.small_inputs)
    return f"no trial is measured yet; about {rule}{further}"


def _limit_text(limit: float | None) -> str:
    return f"; max_node_hours stops it at {limit:g}" if limit else ""
