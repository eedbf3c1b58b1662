"""Says how this node can keep a trial from changing the user's files."""

from hpctune.doctor.finding import Finding
from hpctune.execution.confinement.mechanisms import available

_SUBJECT = "confinement"


def check_confinement() -> Finding:
    (has_namespace, has_filter), reason = available()
    if reason:
        detail = f"{reason}, so `tune` tries only programs whose recipe makes that safe"
        remedy = "allow user namespaces (user.max_user_namespaces), or use Linux 5.9 or later"
        return Finding(_SUBJECT, "absent", detail, remedy)
    if not has_filter:
        detail = "by a namespace alone, so trials cannot change existing files of another group"
    elif not has_namespace:
        detail = "by a seccomp filter alone, so trials cannot start containers"
    else:
        detail = "by a namespace and a seccomp filter"
    return Finding(_SUBJECT, "ok", f"trials are confined {detail}")
