"""A simulated node and its programs. `node.h` explains the fields."""

import ctypes
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hpctune.learning.threads.features import CodeCounts
from hpctune.learning.threads.models import ThreadModels
from hpctune.threads.replay import settings_for

from simulator.curves import Curve

PASSIVE, ORACLE = "passive", "oracle"  # among policies
_MOST_REGIONS = 16


@dataclass(frozen=True)
class Node:
    cores: int
    # Fitted to real runs on two cores by benchmarks/calibration.py.
    barrier: float = 2e-6
    wake: float = 1.55e-5
    wake_delay: float = 4.7e-6
    slice: float = 4.9e-3
    lockout: float = 0.13
    unevenness: float = 0.39
    # Assumed, since two cores cannot show them.
    saturation: float = 0.25
    thread_start: float = 2e-5
    noise: float = 0.1


class Region(NamedTuple):
    work: float
    code: CodeCounts
    memory: float = 0
    imbalance: float = 0
    phases: int = 1
    calls: int = 1
    speed_ups: Curve = ()


@dataclass(frozen=True)
class Tenant:
    regions: Sequence[Region]
    threads: int
    policy: str = "default"
    models: Sequence[ThreadModels] = field(default=(), repr=False)
    serial: float = 0
    arrives: float = 0
    leaves: float = float("inf")
    # To show what each part of a policy is worth.
    adapts_waiting: bool = True
    times_calls: bool = True


@cache
def library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        output = f"{folder}/simulator.so"
        subprocess.run(["make", "-sC", Path(__file__).parent, f"OUTPUT={output}"], check=True)
        loaded = ctypes.CDLL(output)
    loaded.node_call.restype, loaded.simulate.restype = _Call, ctypes.c_bool
    return loaded


def _doubles(*names: str) -> list[tuple[str, type]]:
    return [(name, ctypes.c_double) for name in names]


class _Node(ctypes.Structure):
    _fields_ = _doubles(*(each.name for each in fields(Node)))


class _Region(ctypes.Structure):
    _fields_ = (
        *_doubles("work", "memory", "imbalance", "phases", "calls"),
        ("code", ctypes.c_int * 3),
        ("speed_ups", ctypes.POINTER(ctypes.c_double)),
    )


class _Call(ctypes.Structure):
    _fields_ = _doubles("seconds", "runnable", "traffic", "delay")


class _Tenant(ctypes.Structure):
    _fields_ = (
        *(("policy", ctypes.c_char_p), ("experts", ctypes.c_char_p)),
        *((name, ctypes.c_int) for name in ("control", "ceiling", "region_count")),
        *((name, ctypes.c_bool) for name in ("adapts_waiting", "times_calls")),
        ("regions", _Region * _MOST_REGIONS),
        *_doubles("serial", "arrives", "leaves", "work"),
    )


def call_of(
    node: Node, region: Region, threads: int, spins: bool, processors: int, others: Sequence[float]
) -> tuple[float, float]:
    """A call's seconds and its runnable threads, beside `others`: their threads and traffic."""
    call = library().node_call(
        ctypes.byref(_Node(*astuple(node))),
        ctypes.byref(_packed_region(region)),
        threads,
        ctypes.c_bool(spins),
        (ctypes.c_double * 3)(processors, *others),
    )
    return call.seconds, call.runnable


def simulate(
    node: Node, tenants: Sequence[Tenant], processors: Sequence[int], seed: int = 0
) -> list[float]:
    """The work of each, in seconds of one idle core. `processors` has a count for each second."""
    packed = (_Tenant * len(tenants))(*map(_packed_tenant, tenants))
    counts = (ctypes.c_int * len(processors))(*processors)
    arguments = (packed, len(tenants), counts, len(processors), seed)
    if not library().simulate(ctypes.byref(_Node(*astuple(node))), *arguments):
        raise ValueError(f"no such policy among {', '.join({each.policy for each in tenants})}")
    return [tenant.work for tenant in packed]


def _packed_region(region: Region) -> _Region:
    curve = _packed_curve(region.speed_ups) if region.speed_ups else None
    return _Region(region.work, *region[2:-1], tuple(region.code), curve)


@cache  # which also keeps it alive while C points to it
def _packed_curve(curve: Curve) -> ctypes.Array[ctypes.c_double]:
    return (ctypes.c_double * len(curve))(*curve)


def _packed_tenant(tenant: Tenant) -> _Tenant:
    control = {PASSIVE: 1, ORACLE: 2}.get(tenant.policy, 0)
    return _Tenant(
        *settings_for("default" if control else tenant.policy, *tenant.models),
        *(control, tenant.threads, len(tenant.regions), tenant.adapts_waiting, tenant.times_calls),
        tuple(map(_packed_region, tenant.regions)),
        *(tenant.serial, tenant.arrives, tenant.leaves),
    )
