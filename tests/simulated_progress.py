"""Programs that exist only as the times at which their progress lines arrive."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from msgspec import structs

from hpctune.execution.trial import Outcome
from hpctune.learning.progress.pace import Pace, Reading, Verdict
from hpctune.learning.progress.watch import RateWatch

from formula import Formula

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Program:
    step: float = 0.01  # seconds
    total: int = 200_000
    startup: float = 1.0
    first: int = 0  # the step that it restarts from
    shape: Callable[[float], float] = lambda done: 1.0  # of a step's cost
    warm_seconds: float = 0.0  # in which steps cost three times as much
    pauses: tuple[tuple[int, float], ...] = ()  # every so many steps, for so many seconds
    clock_pause: tuple[float, float] = (math.inf, 0.0)  # every so many seconds
    noise: float = 0.02  # of each step
    wander: float = 0.0  # of the machine's speed, within about a second
    lines_every: int = 1  # steps
    buffer_lines: int = 1
    buffer_seconds: float = 0.0  # between two flushes

    def faster(self, factor: float) -> "Program":
        return replace(self, step=self.step / factor)

    @property
    def true_time(self) -> float:
        edges = np.unique(np.geomspace(1, self.total + 1, 2000).round()) - 1
        middles = (edges[1:] + edges[:-1]) / 2
        seconds = self.step * float(np.diff(edges) @ list(map(self.shape, middles)))
        seconds += sum(self.total // every * length for every, length in self.pauses)
        seconds *= 1 + self.clock_pause[1] / self.clock_pause[0]
        return self.startup + seconds + self.warm_seconds * 2 / 3

    def lines(self, seed: int) -> Iterator[tuple[float, float]]:
        held: list[float] = []
        flush = 0.0
        for seconds, work in self._printed(random.Random(seed)):
            if self.buffer_seconds and seconds > flush:
                yield from ((flush, each) for each in held)
                held, flush = [], math.ceil(seconds / self.buffer_seconds) * self.buffer_seconds
            held.append(work)
            if not self.buffer_seconds and len(held) >= self.buffer_lines:
                yield from ((seconds, each) for each in held)
                held = []

    def _printed(self, rng: random.Random) -> Iterator[tuple[float, float]]:
        now, due, level = self.startup, self.startup + self.clock_pause[0], rng.gauss()
        for done in range(self.lines_every, self.total + 1, self.lines_every):
            seconds = self.step * self.lines_every * self.shape(done - self.lines_every / 2)
            seconds *= 3 if now < self.startup + self.warm_seconds else 1
            kept = math.exp(-seconds)
            level = kept * level + math.sqrt(1 - kept**2) * rng.gauss()
            now += seconds * math.exp(
                rng.gauss(-(self.noise**2) / 2, self.noise) + self.wander * level
            )
            yield now, self.first + done
            now += sum(length for every, length in self.pauses if done % every == 0)
            if now > due:
                now += self.clock_pause[1]
                due = now + self.clock_pause[0]


@dataclass(frozen=True)
class Trial:
    verdict: Verdict  # "go on" if the program ended by itself
    elapsed: float
    reading: Reading

    def pace(self, rate: float = 0.0) -> Pace:
        return Pace(stretch=self.reading.stretch, rate=rate)

    def covers(self, seconds: float) -> bool:
        low, high = self.reading.stretch.time_interval
        return low <= seconds <= high


def replay(
    lines: Iterable[tuple[float, float]],
    total: float | None,
    pace: Pace | None = None,
    allowance: float = math.inf,
) -> Trial:
    watch, polls, seconds = RateWatch(total, pace, True, allowance), count(0, POLL_SECONDS), 0.0
    now = next(polls)
    for seconds, work in lines:
        while now < seconds:
            if (verdict := watch.verdict(now)) != "go on":
                return Trial(verdict, now, watch.result())
            now = next(polls)
        watch.see(seconds, work)
    return Trial("go on", seconds, watch.result(has_ended=True))


def run(program: Program, pace: Pace | None = None, seed: int = 0) -> Trial:
    return replay(program.lines(seed), program.total, pace)


class Programs(Formula):
    """An executor whose function gives a Program, or one and further metrics."""

    trials = ()

    def start(self, worker, trial):
        program = self.function(**trial.knobs, **trial.input)
        program, more = program if isinstance(program, tuple) else (program, {})
        self.trials = (*self.trials, trial)
        total = self.campaign.recipe.progress.total_for(trial.input)
        ran = replay(program.lines(len(self.trials)), total, trial.pace, trial.allowance)
        reading, time = ran.reading, ran.reading.time or ran.elapsed
        metrics = {"time": time, "cpu_time": ran.elapsed, "max_rss": 1e6, "elapsed": ran.elapsed}
        metrics |= {"rate": reading.rate, "startup": reading.startup, "node_hours": time / 3600}
        metrics["node_memory"] = 1e6
        outcome = Outcome(
            status="pruned" if ran.verdict == "behind" else "ok",
            metrics={name: (metrics | more)[name] for name in self.campaign.metrics},
            stretch=structs.replace(reading.stretch, elapsed=ran.elapsed),
        )
        self.running[worker] = self.now + ran.elapsed, outcome

    def cut(self, worker, seconds):
        raise AssertionError("its progress ends a trial")

    def wait(self, timeout):
        if not self.running:
            return None
        self.busy.append(len(self.running))
        worker = min(self.running, key=lambda each: self.running[each][0])
        self.now, outcome = self.running.pop(worker)
        return worker, outcome


STEADY = {
    "plain": Program(),
    "slow start": Program(startup=30),
    "restart": Program(first=7_000_000, lines_every=10),
    "warm-up by steps": Program(shape=lambda done: 4 if done < 60 else 1),
    "warm-up by the clock": Program(warm_seconds=2),
    "gradual warm-up": Program(shape=lambda done: 1 + 2 * math.exp(-done / 50)),
    "quick first steps": Program(shape=lambda done: 0.3 if done < 200 else 1),
    "trying settings": Program(shape=lambda done: (1.6, 0.8, 1.3, 1)[min(int(done / 60), 3)]),
    "one long step": Program(shape=lambda done: 100 if 100 <= done < 101 else 1),
    "frequent pauses": Program(pauses=((20, 0.05),)),
    "pauses": Program(pauses=((70, 0.4),)),
    "seldom pauses": Program(pauses=((300, 1.5),)),
    "mostly pauses": Program(pauses=((50, 3),)),
    "two kinds of pause": Program(pauses=((40, 0.1), (200, 1))),
    "pauses by the clock": Program(clock_pause=(1.7, 0.5)),
    "slow phases": Program(shape=lambda done: 4 if done % 150 > 135 else 1, total=3000),
    "bursts": Program(buffer_lines=70),
    "rare bursts": Program(buffer_lines=400),
    "flushed by the clock": Program(buffer_seconds=0.7),
    "bursts and pauses": Program(buffer_lines=45, pauses=((100, 0.5),)),
    "all at once": Program(startup=3, warm_seconds=1, buffer_lines=10, pauses=((80, 0.3),)),
    "a line a second": Program(lines_every=100),
    "few lines and pauses": Program(lines_every=50, pauses=((150, 0.5),)),
    "a pause at every other line": Program(lines_every=50, pauses=((100, 0.4),)),
    "a line in 20 s": Program(step=20, total=500, noise=0.03),
    "noisy steps": Program(noise=0.5),
    "restless machine": Program(wander=0.04),
}
TRENDING = {
    "slows": Program(shape=lambda done: 1 + done / 1000),
    "slows a little": Program(shape=lambda done: 1 + done / 10_000),
    "slows and levels off": Program(shape=lambda done: (1 + done / 100) ** 0.3),
    "slows, in bursts": Program(shape=lambda done: 1 + done / 1000, buffer_lines=30),
    "speeds up": Program(shape=lambda done: 1 - done / 6000, total=5000),
    "speeds up and levels off": Program(shape=lambda done: (1 + done / 100) ** -0.3),
}
