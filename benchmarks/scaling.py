"""Time and memory for a space of 10^12 configurations, and for ten times the observations."""

import random
import sys
import tempfile
import uuid
from functools import partial
from pathlib import Path

from harness import (
    HPCTUNE,
    Cost,
    SimulatedWorkers,
    cost_of,
    interleaved,
    report,
    simulate,
    wide_campaign,
)

RESTRICTIONS = {
    "no restriction": "[]",
    "restrictions on pairs": '["a * b <= 256", "c % d == 0"]',
    "one on all knobs": '["a + b + c + d + e + f <= 300"]',
    "one that 1 in 10^5 meet": '["a + b + c + d + e + f <= 46"]',
}
SIZES = (10_000, 100_000)


def explore(folder: Path, file: Path) -> Cost:
    return cost_of([HPCTUNE, "campaign", "run", file, f"--kb={uuid.uuid4()}.h5"], folder)


def huge_spaces(folder: Path) -> None:
    cases = {}
    for number, (name, restrictions) in enumerate(RESTRICTIONS.items()):
        file = folder / f"space{number}.toml"
        file.write_text(f"restrictions = {restrictions}\n{wide_campaign(100)}")
        cases[f"check, {name}"] = partial(cost_of, [HPCTUNE, "campaign", "check", file], folder)
        cases[f"sample and run 100, {name}"] = partial(explore, folder, file)
    for case, cost in interleaved(cases, rounds=3).items():
        figure, is_met = f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB", cost.megabytes < 300
        report(f"10^12: {case}", figure, "10 s, 300 MB", is_met and cost.seconds < 10)


def record(size: int, kb: Path) -> None:
    generator = random.Random(0)
    simulate(
        wide_campaign(size, is_sweep=True),
        kb,
        SimulatedWorkers(1000, lambda _: generator.uniform(1, 2)),
    )


def record_afresh(folder: Path, size: int) -> Cost:
    return cost_of(
        [sys.executable, Path(__file__).absolute(), str(size), f"{uuid.uuid4()}.h5"], folder
    )


def many_observations(folder: Path) -> None:
    cases = {}
    for size in SIZES:
        record(size, kb := folder / f"{size}.h5")
        cases[f"record (simulated trials) {size}"] = partial(record_afresh, folder, size)
        for name, words in {
            "resume": ["campaign", "run", str(kb.with_suffix(".toml"))],
            "status": ["campaign", "status", str(kb)],
            "export": ["export", str(kb)],
            "best": ["best", str(kb)],
        }.items():
            cases[f"{name} {size}"] = partial(cost_of, [HPCTUNE, *words], folder)
    costs = interleaved(cases, rounds=3)
    for name in dict.fromkeys(case.rpartition(" ")[0] for case in costs):
        few, many = (costs[f"{name} {size}"] for size in SIZES)
        slower, larger = many.seconds / few.seconds, many.megabytes / few.megabytes
        figure = f"{slower:.1f}x time, {larger:.1f}x memory"
        figure += f" ({many.seconds:.1f} s, {many.megabytes:.0f} MB)"
        report(f"100,000 over 10,000: {name}", figure, "10x", max(slower, larger) <= 10)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        record(int(sys.argv[1]), Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            huge_spaces(Path(scratch))
            many_observations(Path(scratch))
