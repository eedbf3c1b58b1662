"""Whether records agree on names. A journal has no checksums, so damage may leave valid JSON."""

from collections.abc import Iterable, Iterator

from hpctune.errors import BadInput
from hpctune.knowledge.records import Models, Observation, Plan, Summary


def is_sound(plan: Plan) -> bool:
    summary, space = plan.summary, plan.space
    knobs, fields = set(summary.knobs), set(summary.input_fields)
    try:
        restricted = space.names
    except BadInput:
        return False
    return (
        space.knobs.keys() == knobs
        and (summary.baseline or space.knobs).keys() == knobs
        and {*space.listed, *space.conditional, *(summary.build_knobs or ())} <= knobs
        and len(set(map(len, space.listed.values()))) <= 1
        and restricted <= knobs | fields
        and summary.conditional == space.conditional
        and plan.input_factor > 1
        and set(summary.input_keys) <= fields
        and all(each.keys() == fields for each in plan.inputs)
    )


def matching(observations: Iterable[Observation], summary: Summary) -> Iterator[Observation]:
    """Those with the summary's knobs and input fields."""
    knobs, fields = set(summary.knobs), set(summary.input_fields)
    return (o for o in observations if o.knobs.keys() == knobs and o.input.keys() == fields)


def models_match(models: Models, summary: Summary) -> bool:
    knobs, fields = set(summary.knobs), set(summary.input_fields)
    return all(
        cluster.codes.keys() == cluster.values.keys() == knobs and cluster.input.keys() == fields
        for cluster in (*models.clusters, *models.shortlists)
    )
