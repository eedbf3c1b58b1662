"""Numbers a knowledge base's observations, and finds the one that a user names."""

from typing import NamedTuple

from hpctune.errors import BadInput
from hpctune.knowledge.history import History
from hpctune.knowledge.job_kinds import job_kinds
from hpctune.knowledge.records import ID_DIGITS, Observation


class ListedTrial(NamedTuple):
    number: int  # from 1, in the order in which they finished
    observation: Observation
    is_set_aside: bool


def list_trials(history: History) -> list[ListedTrial]:
    """A trial keeps its number through new revisions. Its copy, if that counts, takes its place."""
    counting = {o.id: o for kind in job_kinds(history) for o in kind.as_shown(kind.observations())}
    trials: dict[str, Observation] = {}
    for observation in history.all_observations():
        original = observation.copy_of or observation.id
        if original not in trials or observation.id in counting:
            trials[original] = counting.get(observation.id, observation)
    return [ListedTrial(n, o, o.id not in counting) for n, o in enumerate(trials.values(), 1)]


def find_trial(trials: list[ListedTrial], name: str) -> ListedTrial:
    """By its number, or by the start of its id."""
    if name.isdecimal() and len(name) < ID_DIGITS:
        found = [trial for trial in trials if trial.number == int(name)]
    else:
        ids = ((trial, (trial.observation.id, trial.observation.copy_of)) for trial in trials)
        found = [trial for trial, own in ids if name and any(id.startswith(name) for id in own)]
    if len(found) > 1:
        raise BadInput(f"the ids of {len(found)} trials start with {name!r}; give more of the id")
    if not found:
        known = f"give a number from 1 to {len(trials)}, or an id" if trials else "none has run yet"
        raise BadInput(f"there is no trial {name!r}; {known}")
    return found[0]
