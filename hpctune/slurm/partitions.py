"""The limits that a partition sets for one job."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass

from hpctune.errors import unknown
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.commands import ask
from hpctune.slurm.resources import gpus_in
from hpctune.slurm.time_limits import parse_time


@dataclass(frozen=True)
class NodeKind:
    count: int
    cpus: float
    memory: float  # MiB that a job may ask for; infinite where Slurm was not told
    gpus: int


@dataclass(frozen=True)
class Partition:
    name: str
    kinds: tuple[NodeKind, ...]
    max_seconds: float = math.inf
    min_nodes: int = 0
    max_nodes: float = math.inf


def partition_limits(name: str | None) -> Partition:
    """Without a name, of the one that sbatch would choose. Raises Unanswered without Slurm."""
    listed = ask("scontrol", "--all", "--oneliner", "show", "partition").splitlines()
    rows = (dict(re.findall(r"(\w+)=(\S*)", line)) for line in listed)
    partitions = {row["PartitionName"]: row for row in rows if "PartitionName" in row}
    default = (each for each, row in partitions.items() if row.get("Default") == "YES")
    name = name or os.environ.get("SBATCH_PARTITION", "").partition(",")[0] or next(default, "")
    if not name:
        raise Unanswered("this cluster has no default partition")
    if name not in partitions:
        raise unknown("partition", name, partitions)
    row = partitions[name]
    qos_seconds, qos_nodes = _qos_limits(row.get("QoS", "N/A"))
    return Partition(
        name,
        _node_kinds(name, row),
        max_seconds=min(_seconds(row.get("MaxTime", "")), qos_seconds),
        min_nodes=int(row.get("MinNodes", 0)),
        max_nodes=min(_limit(row.get("MaxNodes", "")), qos_nodes),
    )


def _node_kinds(name: str, row: dict[str, str]) -> tuple[NodeKind, ...]:
    options = ("--noheader", "--exact", f"--partition={name}", "--format=%D %c %m %G")
    kinds = []
    for count, cpus, memory, generic in re.findall(
        r"(?m)^(\d+) (\d+) (\d+) (.*)$", ask("sinfo", *options)
    ):
        most_memory = min(
            int(memory) if int(memory) > 1 else math.inf,  # 1 is Slurm's default
            _limit(row.get("MaxMemPerNode", "")),
            _limit(row.get("MaxMemPerCPU", "")) * int(cpus),
        )
        most_cpus = min(int(cpus), _limit(row.get("MaxCPUsPerNode", "")))
        kinds.append(NodeKind(int(count), most_cpus, most_memory, gpus_in(generic)))
    return tuple(kinds)


def _qos_limits(qos: str) -> tuple[float, float]:
    """The seconds and the nodes that the partition's own quality of service allows."""
    with suppress(Unanswered):
        if qos != "N/A":
            listed = ask("sacctmgr", "-nP", "show", "qos", f"name={qos}", "format=MaxWall,MaxTRES")
            wall, _, resources = listed.strip().partition("|")
            nodes = re.search(r"\bnode=(\d+)\b", resources)
            return _seconds(wall), int(nodes[1]) if nodes else math.inf
    return math.inf, math.inf


def _seconds(text: str) -> float:
    return parse_time(text) if text[:1].isdecimal() else math.inf


def _limit(text: str) -> float:
    return int(text) if text.isdecimal() and int(text) else math.inf
