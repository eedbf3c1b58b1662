"""The warnings, which are the same whether the job's line or its running tasks have told."""

IDLE, CROWDED, ALONE = "idle", "crowded", "alone"  # each kind is said once


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def idle(fact: str, remedy: str) -> str:
    return f"{fact}, and the rest is idle. Unless that is meant, as for more memory, {remedy}"


def more_threads(fact: str, remedy: str) -> str:
    return f"more threads than cores: {fact}, so they take turns. {remedy}"


def one_core(threads: int, cause: str, remedy: str) -> str:
    return f"all {threads} threads of a task are bound to one core, {cause}. {remedy}"


def alone(tasks: int, cause: str, remedy: str) -> str:
    """Some MPIs notice, and stop."""
    return (
        f"each of the {tasks} ranks runs alone, if it starts at all, and repeats the whole work: "
        f"{cause}. {remedy}"
    )


def wider_binding(launcher: str, threads: int) -> str:
    """How to give each task a core for each thread."""
    if launcher == "srun":
        return f"Write `srun --cpus-per-task={threads}`"
    if launcher:
        return f"Write `{launcher} --map-by slot:PE={threads}` for Open MPI, or `--bind-to none`"
    return "Remove the binding, as by taskset or numactl, from its line"
