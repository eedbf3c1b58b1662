"""Finding the progress line of a program that has no recipe."""

import os
import random
import re
import sys
import time

import pytest

from hpctune.self_tuning.unknown_programs.finder import Finder
from hpctune.self_tuning.unknown_programs.probe import NotFound, find_progress

from execution.confined import state_of

ECHO = "nsteps 5000\nstep 5000\n" + "".join(f"  {n}  {n * 0.5}  1.0\n" for n in range(50))
BAR = "▏▎▍▌▋▊▉█"


def noise(n):
    return random.Random(n).random()


def search(printed, gap=0.1, allowance=8.0, start=ECHO):
    """`printed` gives the text of the nth arrival. Returns what was found, and when."""
    finder, now = Finder(), 0.0
    finder.see(None, 0.0, start.encode())
    for n in range(1, int(allowance / gap)):
        now = gap * (n + noise(n) / 5)
        if text := printed(n):
            finder.see(None, now, f"{text}\n".encode())
        if n % 5 == 0 and (found := finder.sure(now, allowance)):
            return found, now
    return finder.best(now), now


def work_in(found, text):
    return [float(number) for number in re.findall(found.regex.encode(), text.encode(), re.M)]


# What is printed at the nth arrival, the work that it shows, and the total.
STYLES = {
    "of a total": (lambda n: f"step {10 * n} of 5000, residual {1 / n:.3e}", 10, 5000),
    "lulesh": (lambda n: f"cycle = {n}, time = {1e-6 * n**1.5:e}, dt={1e-7 * n:e}", 1, None),
    "lammps": (
        lambda n: f"{50 * n:10}   {1 + noise(n):<14.8g} {-6 + n / 99:<14.8g}  0   ",
        50,
        None,
    ),
    "gromacs": (
        lambda n: (
            f"imb F {n % 3:2}% " * (n % 2)
            + f"step {100 * n}, will finish Tue Dec 29 17:0{n % 9}:11"
        ),
        100,
        None,
    ),
    "openfoam": (
        lambda n: (
            f"Time = {n / 8:g}\n\nCourant Number mean: {noise(n)} max: 0.{n:04}\n"
            f"smoothSolver:  Solving for Ux, Initial residual = {1 / n}, No Iterations {n % 7}\n"
            f"ExecutionTime = {n / 10:.2f} s  ClockTime = {n // 10} s\n"
        ),
        1 / 8,
        None,
    ),
    "tqdm": (
        lambda n: (
            f"{n // 10:3}%|{'█' * (n // 80)}{BAR[n % 8]}      | {7 * n + n % 3}/7000 "
            f"[00:{n // 10:02}<01:{59 - n // 10:02}, {69 + noise(n):.2f}it/s]"
        ),
        7,
        7000,
    ),
    "ffmpeg": (
        lambda n: (
            f"frame={24 * n + n % 5:5} fps= 48 q=28.0 size={256 * n:8}kB "
            f"time=00:00:{n % 60:02}.40 bitrate= {900 + noise(n):.1f}kbits/s speed=1.9x"
        ),
        24,
        None,
    ),
    "hpl": (
        lambda n: f"Column={192 * n:09} Fraction={n / 5:4.1f}% Gflops={40 + n / 9:.3e}",
        192,
        96000,
    ),
    "per cent": (lambda n: f"[{'#' * (n // 20):20}] {n / 5:.1f}% done", 1 / 5, 100),
    "timestamps": (
        lambda n: f"2026-12-29 17:00:{n // 10:02},{n % 10}00 [{1.8e9 + n / 10:.2f}] cycle {n}",
        1,
        None,
    ),
    "elapsed first": (lambda n: f"[{(n + noise(n) / 5) / 10:9.3f}] {3 * n} particles", 3, None),
    "ranks": (
        lambda n: "\n".join(
            f"[{r}] rank {r}/4: step {max(n - r % 2 * 2, 1)}/900" for r in range(4)
        ),
        1,
        900,
    ),
    "inner loop": (
        lambda n: "".join(f"  iter {i} res 1e-{i}\n" for i in range(1, 4 + n % 3)) + f"step {n} ok",
        1,
        None,
    ),
    "colours": (lambda n: f"\x1b[32mINFO\x1b[0m sweep \x1b[1m{n}\x1b[0m\tok", 1, None),
    "changing words": (lambda n: f"{'abcdefghij'[n % 10] * (n % 7 + 1)}.png: {n}/800", 1, 800),
}


@pytest.mark.parametrize("style", STYLES)
def test_the_counter_is_found(style):
    printed, step, total = STYLES[style]
    found, seconds = search(printed)
    assert (found.total, seconds < 4) == (total, True), found
    assert not work_in(found, ECHO)
    for n in (1, 70, 403):
        assert max(work_in(found, printed(n))) == pytest.approx(step * n, abs=4), found


def test_a_restart_has_only_the_rest_to_do():
    assert search(lambda n: f"step {4000 + n} of 5000")[0].total == 1000


def test_an_inner_loops_total_is_not_the_jobs():
    assert search(lambda n: f"epoch 1/10 batch {n}/400")[0].total is None


@pytest.mark.parametrize(
    "start_up",
    [lambda n: f"reading block {n}", lambda n: f"table {n}/25", lambda n: f"{n} {n * n} 0.5"],
)
def test_a_loop_of_the_start_up_is_waited_out(start_up):
    found, _ = search(lambda n: start_up(n) if n <= 25 else f"cycle {n - 25}", start="")
    assert work_in(found, "cycle 77") == [77]


@pytest.mark.parametrize(
    "printed",
    [
        lambda n: f"residual {1 / n:.3e}",
        lambda n: f"energy {100 - 1 / n:.6f}",
        lambda n: f"17:00:{n // 10:02} solved a system",
        lambda n: f"solved, elapsed {n / 10:.1f} s, memory {100 + n} MB",
        lambda n: f"iter {n % 6 + 1} residual {noise(n)}",
        lambda n: f"iteration # {n % 60}",
        lambda n: f"{900 - n} left",
    ],
)
def test_without_a_counter_lines_are_counted(printed):
    found, _ = search(printed, start="")
    assert not re.compile(found.regex).groups, found
    assert len(re.findall(found.regex, "\n".join(map(printed, range(1, 99))), re.M)) == 98


@pytest.mark.parametrize(
    "printed",
    [
        lambda n: "",
        lambda n: f"step {n}" * (n < 8),
        lambda n: ECHO * (n in (3, 4, 5)),
        lambda n: f"still running after {n} checks",
    ],
)
def test_what_does_not_go_on_is_no_progress(printed):
    assert search(printed)[0] is None


def probe(tmp_path, script, seconds=30, **options):
    (job := tmp_path / "job").mkdir(exist_ok=True)
    command = ["{confine}", sys.executable, "-S", "-c", f"import os, time\n{script}"]
    before = state_of(job)
    found = find_progress(command, job, os.environ, seconds, tmp_path / "trials", **options)
    assert state_of(job) == before
    assert not list((tmp_path / "trials").iterdir())
    return found


LOOP = "for n in range(1, 10**6):\n    time.sleep(0.02)\n    "


def test_a_probe_reads_buffered_output_and_ends_when_it_is_sure(tmp_path):
    (tmp_path / "input").write_text("90000\n")
    script = f"total = input()\n{LOOP}print('step', n, 'of', total)"
    began = time.monotonic()
    found = probe(tmp_path, script, 100, stdin=tmp_path / "input")
    assert (found.file, found.total, work_in(found, "step 7 of 90000")) == (None, 90000, [7])
    assert time.monotonic() - began < 50


def test_a_probe_finds_the_file_that_grows(tmp_path):
    (tmp_path / "job/out").mkdir(parents=True)
    (tmp_path / "job/out/run.log").write_text("step 99999\n")
    found = probe(tmp_path, f"log = open('out/run.log', 'a')\n{LOOP}print('step', n, file=log)")
    assert (found.file, work_in(found, "step 7")) == ("out/run.log", [7])


@pytest.mark.parametrize(
    ("script", "seconds", "reason"),
    [
        ("time.sleep(600)", 0.5, "printed nothing in its first"),
        ("print('hello')", 30, "had printed no line that repeats"),
        ("raise SystemExit('no licence')", 30, "exited with status 1 (no licence)"),
    ],
)
def test_a_probe_says_why_there_is_none(tmp_path, script, seconds, reason):
    found = probe(tmp_path, script, seconds)
    assert isinstance(found, NotFound)
    assert reason in found.reason
