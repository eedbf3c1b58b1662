from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """`absent` is no fault: a laptop has no Slurm, and a site need not have the plugin."""

    subject: str
    state: Literal["ok", "absent", "warning", "failed"]
    detail: str
    remedy: str = ""
