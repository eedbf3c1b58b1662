"""Says whether a goal can name `joules` here."""

from hpctune.doctor.finding import Finding
from hpctune.execution.energy import check_whole_nodes, energy_source
from hpctune.execution.processes.energy_counters import NoEnergy
from hpctune.slurm.allocation import current_job, is_on_allocated_node

_SUBJECT = "energy"


def check_energy_source() -> Finding:
    of_launches = bool(current_job()) and not is_on_allocated_node()
    try:
        source = energy_source(of_launches)
    except NoEnergy as reason:
        remedy = "ask the site for Slurm's AcctGatherEnergyType, or for readable powercap counters"
        if not is_on_allocated_node():
            remedy = "compute nodes may have a source: try `srun --exclusive hpctune doctor`"
        return Finding(_SUBJECT, "absent", f"no goal can name joules here: {reason}", remedy)
    detail = f"{source.name} can measure joules, in runs of {source.least_seconds:g} s or more"
    try:
        check_whole_nodes(of_launches)
    except NoEnergy as reason:
        return Finding(_SUBJECT, "absent", f"{detail}, but not in this job", str(reason))
    return Finding(_SUBJECT, "ok", detail)
