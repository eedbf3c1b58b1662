"""A job's tuning, as its environment carries it from step to step.

spank_plugin/carried.c keeps the same variables, and describes them.
"""

from collections.abc import Mapping, Sequence

PREFIX = "SLURM_HPCTUNE_"
_PLUGIN_OPTIONS = ("SLURM_SPANK__SLURM_SPANK_OPTION_hpctune_", "_SLURM_SPANK_OPTION_hpctune_")
_STATE = tuple(PREFIX + name for name in ("JOB", "ITEM", "WAS"))


def tuned(env: Mapping[str, str], items: Sequence[str], job_id: str) -> dict[str, str]:
    env = untuned(env) | {f"{PREFIX}JOB": job_id, f"{PREFIX}ITEMS": str(len(items))}
    for number, item in enumerate(items):
        name, appends, value = _parts(item)
        before = env.get(name)
        if appends and before:
            value = before if value in before.split(":") else f"{before}:{value}"
        env[f"{PREFIX}ITEM{number}"] = item
        env[f"{PREFIX}WAS{number}"] = "-" if before is None else f"={before}"
        env[name] = value
    return env


def untuned(env: Mapping[str, str]) -> dict[str, str]:
    """As it was before it was tuned, except for what the job has set since."""
    plain = {name: value for name, value in env.items() if not name.startswith(_STATE)}
    for number in range(int(env.get(f"{PREFIX}ITEMS", 0))):
        item, was = env.get(f"{PREFIX}ITEM{number}"), env.get(f"{PREFIX}WAS{number}")
        if not (item and was):
            continue
        name, appends, value = _parts(item)
        if plain.get(name) == value and was == "-":
            del plain[name]
        elif appends and name in plain and value not in was[1:].split(":"):
            plain[name] = ":".join(entry for entry in plain[name].split(":") if entry != value)
        elif not appends and plain.get(name) == value:
            plain[name] = was[1:]
    return plain


def for_another_job(env: Mapping[str, str]) -> dict[str, str]:
    """Without this job's tuning, and without its request to be tuned."""
    asking = (PREFIX, *_PLUGIN_OPTIONS)
    return {name: value for name, value in untuned(env).items() if not name.startswith(asking)}


def _parts(item: str) -> tuple[str, bool, str]:
    name, _, value = item.partition("=")
    return name.removesuffix("+"), name.endswith("+"), value
