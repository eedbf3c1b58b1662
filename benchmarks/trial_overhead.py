"""What a trial costs over starting the same command directly, start-up and publishing included."""

import tempfile
import uuid
from functools import partial
from pathlib import Path

from harness import BIN, HPCTUNE, Cost, cost_of, interleaved, report

TRIALS = 1000
PLAIN = f"""
command = "/bin/echo value {{x}}"
[knobs]
x = {{ min = 1, max = {TRIALS} }}
[metrics]
value = 'value (\\S+)'
[search]
budget = {TRIALS}
repeats = 1
"""
WITH_DECK = PLAIN + '[trial]\ntemplates = { deck = "deck.in" }'


def campaign(folder: Path, file: str, launcher: list[str], workers: int) -> Cost:
    run = [HPCTUNE, "campaign", "run", file, f"--kb={uuid.uuid4()}.h5", f"--workers={workers}"]
    return cost_of([*launcher, *run], folder)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "plain.toml").write_text(PLAIN)
        (folder / "deck.toml").write_text(WITH_DECK)
        (folder / "deck.in").write_text("x = {x}\n")
        direct = ["sh", "-c", f"for x in $(seq {TRIALS}); do /bin/echo value $x; done"]
        mpiexec = [str(BIN / "mpiexec"), "-n", "2"]
        workers = {"local": 1, "local, with a deck in a trial folder": 1, "two MPI ranks": 2}
        files = ["plain.toml", "deck.toml", "plain.toml"]
        cases = {"direct": partial(cost_of, direct, folder)}
        for (case, count), file in zip(workers.items(), files, strict=True):
            cases[case] = partial(campaign, folder, file, mpiexec if count > 1 else [], count)
        costs = interleaved(cases, rounds=5)
    for case, count in workers.items():
        # Each of several workers runs only its share of the trials in that time.
        extra = (costs[case].seconds * count - costs["direct"].seconds) / TRIALS * 1000
        report(f"overhead of a trial, {case}", f"{extra:.1f} ms", "10 ms", extra <= 10)


if __name__ == "__main__":
    main()
