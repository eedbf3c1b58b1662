"""What the user has asked of `tune`."""

from dataclasses import dataclass
from pathlib import Path

from hpctune.self_tuning.spend import DEFAULT, Spend


class NoTrials(Exception):
    """Why the job runs as it is. An empty reason is not worth a line in its log."""


@dataclass(frozen=True)
class Options:
    kb: Path | None = None
    spend: str | None = None
    recipe: str | None = None
    progress: str | None = None
    total: float | None = None
    dry_run: bool = False
    trials_only: bool = False

    @property
    def amount(self) -> Spend:
        return Spend.parse(self.spend or DEFAULT)

    @property
    def omits_real_run(self) -> bool:
        return self.dry_run or self.trials_only
