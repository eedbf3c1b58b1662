"""Slurm's energy accounting, which counts all that the nodes of a step use while it runs."""

import re
import time
from collections.abc import Collection, Mapping

from hpctune.slurm.backend import Unanswered
from hpctune.slurm.commands import ask

_PLAIN = ("--noheader", "--parsable2", "--noconvert")
_READ_ON_DEMAND = ("rapl", "pm_counters", "ibmaem")  # the others keep their latest sample
_DEFAULT_PERIOD = 30
_NO_VALUE = 2**63  # and above: Slurm's marks for what it does not know
_PATIENCE, _PAUSE = 30.0, 0.5  # for a step to reach the database


def energy_period(settings: Mapping[str, str]) -> float:
    """The seconds by which a reading may be out of date. Raises Unanswered if there are none."""
    for key in ("AcctGatherEnergyType", "JobAcctGatherType"):
        if not _plugins(settings, key):
            raise Unanswered(f"slurm.conf has no {key}")
    if _plugins(settings, "AcctGatherEnergyType") <= set(_READ_ON_DEMAND):
        return 0.1
    period = re.search(r"(?i)\benergy=(\d+)", settings.get("JobAcctGatherFrequency", ""))
    return (int(period[1]) if period else 0) or _DEFAULT_PERIOD


def has_database(settings: Mapping[str, str]) -> bool:
    return bool(_plugins(settings, "AccountingStorageType"))


def joules_so_far(job: str, step: str) -> int:
    """Of a running step."""
    listed = ask("sstat", *_PLAIN, f"--jobs={job}.{step}", "--format=ConsumedEnergyRaw")
    return _joules(listed.strip(), f"sstat gives no energy for step {job}.{step}")


def joules_of_ended(job: str, steps: Collection[int]) -> int:
    names, deadline = sorted(f"{job}.{step}" for step in steps), time.monotonic() + _PATIENCE
    options = (f"--jobs={','.join(names)}", "--format=JobIDRaw,End,ConsumedEnergyRaw")
    while True:
        rows = re.findall(r"(?m)^(\S+)\|\d+\|(.*)$", ask("sacct", *_PLAIN, *options))
        if not (missing := [name for name in names if name not in dict(rows)]):
            return sum(_joules(dict(rows)[n], f"sacct gives no energy for step {n}") for n in names)
        if time.monotonic() > deadline:
            raise Unanswered(f"sacct does not list step {missing[0]} as ended")
        time.sleep(_PAUSE)


def _joules(text: str, complaint: str) -> int:
    if not text.isdecimal() or int(text) >= _NO_VALUE:
        raise Unanswered(complaint)
    return int(text)


def _plugins(settings: Mapping[str, str], key: str) -> set[str]:
    names = {each.strip().rpartition("/")[2] for each in settings.get(key, "").split(",")}
    return names - {"", "none", "(null)"}
