"""How people and tools say that a run has failed."""

import logging
import re
from typing import Literal, TypeAlias

from hpctune.interop.measurements.names import split_unit
from hpctune.interop.measurements.rows import Measurements
from hpctune.knowledge.records import Status

Outcome: TypeAlias = Status | Literal["unfinished"]

_log = logging.getLogger(__name__)
_WORDS: dict[Outcome, str] = {
    "ok": "ok okay success successful succeeded complete completed done finished pass passed "
    "correct valid good converged",
    "failed": "fail fails failed failure error errored err crash crashed oom out_of_memory memout "
    "memoryout memory_out node_fail boot_fail cancelled canceled killed abort aborted segfault "
    "segmentation_fault sigsegv sigkill sigabrt exception preempted revoked special_exit dnf "
    "not_ok nok ko bad broken compile_error runtime_error compilation_failed unsuccessful",
    "invalid": "invalid incorrect wrong infeasible diverged not_converged unconverged",
    "timeout": "timeout timed_out time_out timedout time_limit timelimit deadline hang hung",
    "pruned": "pruned capped stopped early_stopped",
    "unfinished": "running pending waiting queued ready requeued suspended resizing completing "
    "configuring skipped not_run",
}
_OUTCOMES = {word: outcome for outcome, words in _WORDS.items() for word in words.split()}
# Slurm's codes, and what DeepHyper writes in the place of a result.
_CODES: dict[str, Outcome] = {
    "CD": "ok",
    **dict.fromkeys(("F", "NF", "BF", "CA", "PR"), "failed"),
    **dict.fromkeys(("TO", "DL"), "timeout"),
    **dict.fromkeys(("R", "PD", "CG"), "unfinished"),
}
_CUT_OFF = ("cancelled", "out_of_memory", "node_fail", "completed", "preempted")  # by sacct
_TIME = re.compile(
    r"((run|wall|cpu|exec|execution|total|elapsed|solve)_?)?"
    r"(time|wall|wallclock|elapsed|duration|seconds|latency)(_(avg|mean|median|min|max|m?s|sec))?",
    re.IGNORECASE,
)


def outcome_of(text: str) -> Outcome | None:
    """By its first words, as in `CANCELLED by 7`. None if they are no status."""
    text = text.strip()
    if text.endswith("+") and len(text) > 5:
        text = next((word for word in _CUT_OFF if word.startswith(text[:-1].lower())), text)
    words = re.findall(r"[^\W_]+", text[:200].lower()) if text[:1].isalpha() else []
    for length in (3, 2, 1):
        if outcome := _OUTCOMES.get("_".join(words[:length])):
            # "completed with errors" is no success.
            later = (_OUTCOMES.get(word.removesuffix("s"), "ok") for word in words[length:])
            is_qualified = outcome == "ok" and "no" not in words and "without" not in words
            return next((o for o in later if o != "ok"), "ok") if is_qualified else outcome
    return "failed" if text.startswith("F_") else _CODES.get(text)


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(split_unit(name)[0]))


def fail_marked_rows(found: Measurements) -> None:
    """Scripts write -1 or 0 for a run that gave no result, and that would be the best of all."""
    for name in () if found.is_own else found.metrics:
        rows = [row for row in found.rows if name in row.metrics]
        marked = [row for row in rows if row.metrics[name] <= 0]
        if not marked:
            continue
        if not is_time(name):
            others = [row.metrics[name] for row in rows if row.metrics[name] > 0]
            is_scale = all(value.is_integer() for value in others) and min(others, default=1) == 1
            if is_scale or any(row.metrics[name] != -1 for row in marked):
                continue
        elif name != found.metrics[0]:  # a part of the run may take no time
            marked = [row for row in marked if row.metrics[name] < 0]
        reasons = [f"the file's {name} is {row.metrics[name]:g}" for row in marked]
        for row, reason in zip(marked, reasons, strict=True):
            row.status, row.reason, row.metrics, row.std = "failed", reason, {}, {}
        if marked:
            _log.warning("%d row(s) count as failed, since %s", len(marked), reasons[0])
