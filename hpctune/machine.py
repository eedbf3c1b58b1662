"""Facts about the machine and the process that hpctune runs in.

As a script it prints the node type, so it imports nothing of hpctune.
"""

import os

# x86 names its model; aarch64 gives only the maker's and the part's numbers.
_MODEL_FIELDS = ("model name", "CPU implementer", "CPU part")
LABEL = "node type: "


def host_name() -> str:
    return os.uname().nodename


def node_type() -> str:
    """The architecture and CPU model. Measurements carry over only within one type."""
    if named := os.environ.get("HPCTUNE_NODE_TYPE"):
        return named
    words = [os.uname().machine]
    try:
        with open("/proc/cpuinfo") as cpuinfo:
            for line in cpuinfo:
                field, colon, value = line.partition(":")
                if not colon:
                    break
                if field.strip() in _MODEL_FIELDS:
                    words += value.split()
    except OSError:
        pass
    return " ".join(words)


def inherited_environment() -> dict[str, str]:
    """The environment for a user's program, without the locale that Python gave itself."""
    environment = dict(os.environ)
    # In the C locale Python sets LC_CTYPE (PEP 538), which changes what `wc` or `grep` print.
    try:
        with open("/proc/self/environ", "rb") as file:
            original = os.fsdecode(file.read()).split("\0")
    except OSError:
        return environment
    environment.pop("LC_CTYPE", None)
    for name, _, value in (item.partition("=") for item in original):
        if name == "LC_CTYPE":
            environment[name] = value
    return environment


if __name__ == "__main__":
    print(LABEL + node_type())


def is_first_task() -> bool:
    """Of those that a launcher has started, if any."""
    ranks = map(os.environ.get, ("PMIX_RANK", "PMI_RANK", "SLURM_PROCID"))
    return next(filter(None, ranks), "0") == "0"
