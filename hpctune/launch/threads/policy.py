"""Which thread policy a job gets, and what that may resize."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpctune.errors import BadInput
from hpctune.knowledge.records import Verdict
from hpctune.launch.request import LEARNED_POLICIES, Request
from hpctune.launch.threads.experts import ExpertsByType, words_for
from hpctune.launch.threads.permissions import MOST_BYTES, Permission, encode, permissions_from
from hpctune.launch.threads.preload import not_preloading, preloading, with_checksum

_WAIT_VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME", "KMP_LIBRARY")


@dataclass
class Threading:
    env: dict[str, str] = field(default_factory=dict)
    applied: str = ""  # empty if nothing is preloaded
    problems: list[str] = field(default_factory=list)


def plan_threads(
    request: Request,
    kbs: Sequence[Path],
    checks: Mapping[Path, list[Verdict] | None],
    experts: ExpertsByType,
    inherited: Mapping[str, str],
    here: str,  # the node type
) -> Threading:
    """`checks` has the verdicts of each knowledge base that could be read."""
    verdicts = [verdict for stored in checks.values() for verdict in stored or ()]
    has_thread_data = any(stored is not None for stored in checks.values())
    plan = Threading(not_preloading(inherited))
    policy = request.policy or ("auto" if has_thread_data or not kbs else "off")
    if policy == "off":
        if request.resize:
            plan.problems.append("--resize does nothing under the policy off; add --policy auto")
        return plan
    if policy in LEARNED_POLICIES and not experts:
        plan.problems.append(
            f"the policy {policy} needs experts from `hpctune threads train`; using auto"
        )
        policy = "auto"

    permissions = permissions_from(verdicts, here)
    if verdicts and not request.resize and all(v.node_type != here for v in verdicts):
        plan.problems.append(
            f"regions were checked on the node type '{verdicts[-1].node_type}', and this is "
            f"'{here}', so none is resized"
        )
    encoded = encode(permissions, request.resize)
    if encoded and len(checks) < len(kbs):
        plan.problems.append("what could not be read may hold refusals, so no region is resized")
        encoded = ""
    elif len(encoded) > MOST_BYTES:
        plan.problems.append(
            f"{len(permissions):,} verdicts are too many for one job, so no region is resized; "
            "check this program into a knowledge base of its own"
        )
        encoded = ""
    # Experts choose only sizes, so a job that may resize nothing has no use for them.
    is_served = policy in LEARNED_POLICIES or (policy == "auto" and encoded)
    words = words_for(policy, experts, here) if experts and is_served else []
    try:
        plan.env = preloading(policy, encoded, inherited, with_checksum(" ".join(words)))
    except BadInput as error:
        plan.problems.append(str(error))
        return plan
    _prepare_trace(plan, inherited.get("HPCTUNE_TRACE"))

    refused = sum(permission == Permission.REFUSED for permission in permissions.values())
    if not encoded:
        resizing = "resizing no region"
    elif request.resize:
        resizing = "resizing any region" + (f" but {refused} refused" if refused else "")
    else:
        resizing = f"resizing {len(permissions) - refused} checked region(s) of unchanged builds"
    kept = [f"keeping {name}={inherited[name]}" for name in _WAIT_VARIABLES if inherited.get(name)]
    guidance = f" with experts{'' if here in experts else ' of another node type'}" if words else ""
    plan.applied = ", ".join([f"thread policy {policy}{guidance}", resizing, *kept])
    return plan


def _prepare_trace(plan: Threading, folder: str | None) -> None:
    if not folder:
        return
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        plan.env["HPCTUNE_TRACE"] = str(Path(folder).absolute())  # the job may change folder
        if not os.access(folder, os.W_OK):
            plan.problems.append(f"HPCTUNE_TRACE: no permission to write in {folder}")
    except OSError as error:
        plan.problems.append(f"HPCTUNE_TRACE: cannot make the folder {folder}: {error.strerror}")
