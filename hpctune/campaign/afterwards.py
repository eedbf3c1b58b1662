"""Predicts from what a knowledge base already holds, and runs nothing."""

from pathlib import Path

from hpctune.campaign.families import families_of
from hpctune.campaign.methods import Methods
from hpctune.campaign.modelling import Modeller
from hpctune.errors import BadInput
from hpctune.knowledge.history import load_history
from hpctune.knowledge.records import Models
from hpctune.knowledge.store import Store
from hpctune.learning.fitting import FOLDS
from hpctune.spec.campaign import load_campaign
from hpctune.spec.schema import ModelTable, SearchTable
from hpctune.spec.sizes import Fitting
from hpctune.spec.space import Space


def predict(kb: Path, campaign_file: Path | None) -> list[Models]:
    """A campaign file gives `[model]`, and the targets and the seed of `[search]`."""
    file = load_campaign(campaign_file).file if campaign_file else None
    settings = file.search if file else SearchTable()
    folder = (campaign_file or kb).absolute().parent
    methods = Methods(file.model if file else ModelTable(), folder)
    _ = load_history(kb).plan  # leave no trace beside what is no knowledge base
    with Store(kb) as store:
        plan, studies = store.history.plan, store.history.studies()
        sizes = [Fitting(plan.summary.sizing, None)] if plan.summary.sizing else []
        modeller = Modeller(store, methods, settings, lambda at: Space(plan.space, at, *sizes))
        records = []
        for node_type in sorted({kind for kind, _ in studies}):
            inputs = [dict(fields) for kind, fields in studies if kind == node_type]
            for family in families_of(inputs, plan.summary, methods, settings.seed):
                records.append(modeller.predict(node_type, family))
        store.publish()
    if not any(record.metrics for record in records):
        raise BadInput(f"a model needs results of {FOLDS} configurations, and {kb} has fewer")
    return records
