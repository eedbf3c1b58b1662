"""Finds out which regions of a program may be resized, by trying."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from hpctune.errors import HpctuneError
from hpctune.knowledge.records import RegionIdentity
from hpctune.launch.threads.permissions import Permission
from hpctune.threads.comparison import Rules
from hpctune.threads.narrowing import find_unsafe
from hpctune.threads.runs import Run, Runner, matching_files, noting_written
from hpctune.threads.trace import Decision

_log = logging.getLogger(__name__)
_PATTERNS = {
    "check-one": "one thread",
    "check-changing": "changing teams",
    "check-fewer": "a thread fewer",
}
_VARIES = "Leave out such lines with --ignore REGEX, or allow for rounding with --tolerance"
_KEEPS_STATE = (
    ". But if the program reads files that it wrote earlier, a resized run may have left WRONG "
    "DATA in them: restore them, and check a command that starts afresh each time"
)
_NEVER_RESIZED = {
    "nesting": "it is nested in another region",
    "runtime": "the runtime picks its size; unset OMP_DYNAMIC and OMP_MAX_ACTIVE_LEVELS",
    "old_abi": "it was compiled by a gcc before 4.9",
}


@dataclass(frozen=True)
class RegionResult:
    region: Decision  # with the widest team that it had
    permitted: bool | None  # None if it could not be tried
    reason: str = ""

    @property
    def was_tried(self) -> bool:
        return self.permitted is not None and self.region.is_resizable


class Checker:
    def __init__(
        self, runner: Runner, rules: Rules, files: Sequence[str], timeout: float | None
    ) -> None:
        self._runner, self._rules, self._timeout = runner, rules, timeout
        self._passed: set[RegionIdentity] = set()  # ran with one thread, with equal output
        _log.info("run 1: full teams")
        with noting_written(["*"]) as written:
            run = runner.run("auto", {}, timeout)
        self._reference = runner.keep(run)
        _require_sound(self._reference, rules, files)
        compared = {path.resolve() for path in run.outputs.values()}
        self.uncompared = [str(path) for path in written if path.resolve() not in compared]

    def findings(self) -> list[RegionResult]:
        regions = _widest(self._reference.decisions)
        candidates = [region.identity for region in regions if region.is_resizable]
        widest = max((region.ceiling for region in regions if region.is_resizable), default=1)
        if not self._timeout:
            # With one thread it may take `widest` times as long, and the node may get busy.
            self._timeout = 3 + 3 * widest * self._reference.ended.seconds
        unsafe = {}
        if candidates:
            self._require_repeatable("to see what varies anyway", _VARIES)
            patterns = list(_PATTERNS)[: 3 if widest > 2 else 2]
            unsafe = find_unsafe(candidates, patterns, self._attempt)
            # A last plain run also restores the program's output files.
            self._require_repeatable("to finish", _VARIES + _KEEPS_STATE)
        return [self._finding(region, unsafe) for region in regions]

    def _finding(self, region: Decision, unsafe: dict[RegionIdentity, str]) -> RegionResult:
        if region.identity in unsafe:
            return RegionResult(region, False, unsafe[region.identity])
        if region.identity in self._passed:
            return RegionResult(region, True)
        if region.is_resizable:
            return RegionResult(
                region, None, "no run cut it to one thread: nesting is on, or the build changed"
            )
        if region.fixed_by in _NEVER_RESIZED:
            return RegionResult(region, None, _NEVER_RESIZED[region.fixed_by])
        if region.ceiling == 1:
            return RegionResult(region, None, "it only ran with one thread")
        if region.fixed_by:
            return RegionResult(region, False, "it has a num_threads clause")
        return RegionResult(region, None, "its binary has no build id, and could not be read")

    def _attempt(self, pattern: str, resized: frozenset[RegionIdentity]) -> str | None:
        run = self._runner.run(pattern, dict.fromkeys(resized, Permission.FREELY), self._timeout)
        difference = self._difference(run)
        outcome = "differs" if difference else "the same"
        _log.info(
            "run %d: %s in %d region(s): %s",
            *(self._runner.count, _PATTERNS[pattern], len(resized), outcome),
        )
        if not difference:
            self._passed |= {d.identity for d in run.decisions if d.threads == 1 < d.ceiling}
        return difference and f"{_PATTERNS[pattern]}: {difference}"

    def _require_repeatable(self, purpose: str, advice: str) -> None:
        _log.info("run %d: full teams again, %s", self._runner.count + 1, purpose)
        if difference := self._difference(self._runner.run("auto", {}, self._timeout)):
            raise HpctuneError(
                f"two runs with full teams differ, so nothing was recorded: {difference}. {advice}"
            )

    def _difference(self, run: Run) -> str | None:
        if run.ended.timed_out:
            return f"it hung, or took over {self._timeout:.3g} s (--timeout)"
        if run.ended.exit_status:
            return f"it {run.ended}"
        expected = self._reference.outputs
        for name in sorted(expected.keys() ^ run.outputs.keys()):
            return f"{name} was {'not written' if name in expected else 'written too'}"
        differences = (self._rules.difference(n, expected[n], run.outputs[n]) for n in expected)
        return next(filter(None, differences), None)


def _require_sound(reference: Run, rules: Rules, files: Sequence[str]) -> None:
    ended = reference.ended
    if ended.timed_out or ended.exit_status:
        how = "ran past --timeout" if ended.timed_out else ended
        raise HpctuneError(f"with full teams, the command {how}\n{reference.log}".rstrip())
    if not reference.decisions:
        raise HpctuneError(
            "the command started no OpenMP region that hpctune can see. It may not use OpenMP, "
            "or be linked statically, or run on another node, or in a container that hides /tmp"
        )
    if all(decision.ceiling == 1 for decision in reference.decisions):
        raise HpctuneError("every region ran with one thread; set OMP_NUM_THREADS to 2 or more")
    for pattern in files:
        if not any(f"file {path}" in reference.outputs for path in matching_files(pattern)):
            raise HpctuneError(f"--file {pattern}: the command wrote no such file")
    if not any(path.stat().st_size for path in reference.outputs.values()):
        _log.warning("the command prints nothing, so only its exit status counts; see --file")
    elif not any(map(rules.leaves_something, reference.outputs.values())):
        raise HpctuneError(
            "--ignore leaves no line to compare. Name a result with --file, or, if the exit "
            "status alone tells, send the command's output to /dev/null"
        )


def _widest(decisions: list[Decision]) -> list[Decision]:
    """One decision for each region, in the order that the regions first ran."""
    regions: dict[RegionIdentity, Decision] = {}
    for decision in decisions:
        known = regions.setdefault(decision.identity, decision)
        regions[decision.identity] = max(known, decision, key=lambda d: (d.is_resizable, d.ceiling))
    return list(regions.values())
