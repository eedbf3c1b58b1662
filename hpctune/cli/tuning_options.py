"""The TUNING options of `run`, `env`, `render` and `sbatch`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from hpctune.cli.options import (
    OneOf,
    input_option,
    kbs_option,
    objective_option,
    pairs_option,
    together,
)
from hpctune.errors import BadInput
from hpctune.launch.request import POLICIES, Request
from hpctune.spec.trial.placeholders import Placeholders

if TYPE_CHECKING:
    from hpctune.launch.tuning import Tuning

_SURVEY_SECONDS = 5

default_option = pairs_option(
    "--default", "defaults", "A placeholder's value if the job runs untuned."
)
all_knobs_option = click.option(
    "--all-knobs", is_flag=True, help="The script passes on $HPCTUNE_KNOB_<name> itself."
)
record_option = click.option(
    "--record", is_flag=True, help="Record this in the knowledge base, for `hpctune savings`."
)
tuning_options = together(
    [
        kbs_option("A knowledge base. May be repeated.  [default: $HPCTUNE_KB]"),
        input_option,
        default_option,
        all_knobs_option,
        objective_option("--minimize", "The job's own goal, in place of the stored one."),
        objective_option("--maximize", "Instead of --minimize."),
        click.option(
            "--subject-to", multiple=True, metavar="CONSTRAINT", help="In place of the stored ones."
        ),
        click.option(
            "--launcher",
            metavar="COMMAND",
            help="What {launch} starts, such as 'mpirun -np {tasks}'.  [default: srun in a job, "
            "else mpiexec]",
        ),
        click.option(
            "--policy",
            type=OneOf(POLICIES),
            help="How OpenMP threads adapt.  [default: auto with no knowledge base or one that "
            "holds thread data, else off]",
        ),
        click.option(
            "--resize", is_flag=True, help="Declare that any region may run with fewer threads."
        ),
        click.option("--strict", is_flag=True, help="Fail instead of running untuned."),
    ]
)


def request_here(**options: Any) -> Request:
    request = Request(**options)
    try:
        return request.in_this_job()
    except BadInput:  # the plugin has warned of its options
        return request.with_default_knowledge()


def tuning_for(
    placeholders: Placeholders,
    starts_programs: bool = True,
    command: Sequence[str] = (),
    **options: Any,
) -> "Tuning":
    # Not at the top: a job must be able to run untuned when numpy cannot be loaded.
    from hpctune.guard.calling_shell import calling_shell
    from hpctune.launch.delivery.scripts import calling_script
    from hpctune.launch.survey import Survey
    from hpctune.launch.thread_options import thread_options
    from hpctune.launch.tuning import tune
    from hpctune.slurm.allocation import current_allocation, is_on_allocated_node

    request = request_here(**options)
    node_type = None
    if (
        request.kbs and current_allocation() and not is_on_allocated_node()
    ):  # in the shell of salloc
        node_type = Survey(_SURVEY_SECONDS, may_assume_own=True).node_type
    is_for_caller = request.kbs and starts_programs and not command  # as `hpctune env` is
    script = calling_script(*calling_shell()[:2])[0] if is_for_caller else ""
    options_of_script = thread_options(script=script)
    return tune(request, placeholders, starts_programs, node_type, command, options_of_script)
