"""What may keep a production run from learning anything true."""

import logging

from hpctune.knowledge.programs import program_cautions
from hpctune.production.campaign import ProductionCampaign
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.value_doubts import value_doubts

_log = logging.getLogger(__name__)


def warn_of_command(production: ProductionCampaign, recipe: Recipe) -> None:
    """`recipe` has the command that will run."""
    doubts = list(value_doubts(production.campaign))
    if where := recipe.invocations.launchers.get("sbatch"):
        doubts.append(
            f"{where} runs sbatch, and `time` is not that of the job which it submits; put "
            "`hpctune run --learn` into that job's script"
        )
    if production.command:
        remedy = "To explore again after each change, name it in `sources`"
        programs = production.revision.programs
        doubts += program_cautions(programs, production.node_type, production.command, remedy)
    for doubt in doubts:
        _log.warning("%s", doubt)
