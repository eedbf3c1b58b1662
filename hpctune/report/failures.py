"""Failed trials, grouped by cause."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hpctune.execution.program_error import headline
from hpctune.exploration.failures import error_of
from hpctune.knowledge.records import Observation
from hpctune.report.blocks import Block, Code, Heading, Text, counted, shortened
from hpctune.spec.values import Value, describe

_MOST_CAUSES, _MOST_ENDINGS = 12, 4
_LOG_WIDTH = 300
# Numbers and quoted text vary within one cause, but an exit status or signal identifies it.
_PARTICULARS = re.compile(r"(?<!status )(?<!signal )(?<!\w)\d[\w.+-]*|'.*'")


def failures(observations: Sequence[Observation]) -> Iterator[Block]:
    failed = [observation for observation in observations if observation.has_failed]
    pruned = sum(observation.status == "pruned" for observation in observations)
    text = f"{len(failed):,} of {counted(len(observations), 'trial')} failed."
    text = text if failed else "No trial failed."
    if pruned:
        text += f" {pruned:,} could no longer win, and {'was' if pruned == 1 else 'were'} pruned."
    yield Text(text)
    groups = sorted(_by_cause(failed), key=len, reverse=True)
    good = [observation for observation in observations if not observation.has_failed]
    for group in groups[:_MOST_CAUSES]:
        example = group[-1]
        reason = shortened(example.reason or "no reason was given", _LOG_WIDTH)
        yield Heading(f"{len(group):,} {example.status}: {reason}")
        if len(group) > 1 and (shared := _in_common(group, good)):
            yield Text(f"All have {describe(shared)}.")
        where = f" on {example.host}" if example.host else ""
        kept = f" Its folder was kept as {example.trial_dir}." if example.trial_dir else ""
        yield Text(f"The latest: {describe(example.knobs | example.input)}{where}.{kept}", "note")
        if lines := error_of(example).splitlines():
            yield Code("\n".join(shortened(line, _LOG_WIDTH) for line in lines))
    if rest := groups[_MOST_CAUSES:]:
        text = f"{counted(sum(map(len, rest)), 'more trial')} failed for rarer reasons"
        yield Text(f"{text}, which hpctune export lists.", "note")


def _by_cause(failed: Sequence[Observation]) -> Iterator[list[Observation]]:
    by_reason = defaultdict(list)
    for failure in failed:
        by_reason[failure.status, _PARTICULARS.sub("", failure.reason)].append(failure)
    for (status, _), group in by_reason.items():
        # Most programs exit with 1 for any error, so also group by the error that was printed.
        by_ending = defaultdict(list)
        for failure in group:
            by_ending[_ending(error_of(failure))].append(failure)
        is_telling = status == "failed" and len(by_ending) <= _MOST_ENDINGS
        yield from by_ending.values() if is_telling else [group]


def _ending(error: str) -> str:
    if error.count("\N{REPLACEMENT CHARACTER}") > len(error) / 10:  # it is no text
        return ""
    return _PARTICULARS.sub("", headline(error))


def _in_common(group: Sequence[Observation], good: Sequence[Observation]) -> dict[str, Value]:
    """The values that these trials share, and most other trials lack."""

    def facts(observation: Observation) -> dict[str, Value]:
        return {"host": observation.host, **observation.input, **observation.knobs}

    shared = set(facts(group[0]).items()).intersection(*(facts(o).items() for o in group))
    others = [facts(observation) for observation in good[:: len(good) // 2000 + 1]]
    return {
        name: value
        for name, value in facts(group[0]).items()
        if (name, value) in shared and 2 * sum(o.get(name) == value for o in others) < len(others)
    }
