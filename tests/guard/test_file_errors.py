"""Makes the file operations of a job's start and end fail in turn, with strace.

Each case starts Python, so by default only a sample fails, spread over the kinds of operation and
of file. With EVERY_OPERATION=1, each one does, and every 40th of those that load code.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import count, cycle
from pathlib import Path

import pytest

from hpctune.launch.request import Request
from hpctune.launch.wrapper import wrap

from support import HPCTUNE, ROOT, require, wait_until

IS_EXHAUSTIVE = bool(os.environ.get("EVERY_OPERATION"))
CALLS = (
    "%file,read,pread64,write,pwrite64,getdents64,fsync,ftruncate,fstat,fchmod,fchown,close,flock"
)
ERRORS = ("EIO", "EDQUOT", "EACCES", "ENOMEM", "ESTALE", "EMFILE", "ENOENT")
CODE = re.compile("|".join([*map(re.escape, {sys.prefix, sys.base_prefix, str(ROOT)}), "/lib/"]))
STRACE = ("strace", "-f", "-qq", "-y", "-s0", "-o", "log")
TUNING = ("--kb", "app.h5", "--default", "x=0")


def operations(log, folder):
    """Each as its call, and its number among that process's calls of that name."""
    numbers, seen, loads = Counter(), set(), count(1)
    for pid, call, rest in re.findall(r"^(\d+) +(\w+)\((.*)", log, re.MULTILINE):
        numbers[pid, call] += 1
        rest = re.sub("AT_FDCWD<.*?>", "", rest)
        path = re.search(r'"([^"]+)"|<(/[^>]*)>|$', rest)[0].strip('"<>').removeprefix(f"{folder}/")
        if not path or call == "execve" or path == "ran":  # a stream, or the user's own
            continue
        if CODE.match(path):
            is_chosen = next(loads) % (40 if IS_EXHAUSTIVE else 2000) == 0
        else:
            place = "system" if re.match("/(?!tmp|dev/shm)", path) else path.split("/")[0]
            is_change = re.search("O_CREAT|write|link|rename|mkdir|sync|chmod", f"{call} {rest}")
            kind = (call, place) if is_change else place
            is_chosen = IS_EXHAUSTIVE or (kind not in seen and not place.startswith("."))
            seen.add(kind)
        if is_chosen:
            yield call, numbers[pid, call]


def sweep(project, run, sample=slice(None, None, 3)):
    """Yields each case's name, exit status, output, and the runs that the witness has noted."""
    require(shutil.which("strace"), "strace is not installed")

    def attempt(*options):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(shutil.copytree(project.folder, name, dirs_exist_ok=True))
            (folder / "ran").touch()
            (folder / "tmp").mkdir()
            env = os.environ | {"WITNESS": "ran", "SLURM_JOB_ID": "7", "SLURMD_NODENAME": "here"}
            env |= {"XDG_CACHE_HOME": f"{folder}/cache", "TMPDIR": f"{folder}/tmp"}
            done = run([*STRACE, *options], cwd=folder, env=env, text=True)
            return done, (folder / "log").read_text(), (folder / "ran").read_text(), folder

    _, log, _, folder = attempt("-e", f"trace={CALLS}")
    cases, injected = list(dict.fromkeys(operations(log, folder))), 0
    cases = cases if IS_EXHAUSTIVE else cases[sample]
    for (call, number), error in zip(cases, cycle(ERRORS)):
        fault = f"inject={call}:error={error}:when={number}"
        done, log, ran, _ = attempt("-e", f"trace={call}", "-e", fault)
        injected += "INJECTED" in log
        # strace counts for each process, and so may also have hit a write to a stream.
        if re.search(r"write\(1<pipe:.*INJECTED", log):
            continue
        yield f"{fault}\n{done.stderr}", done, ran
        # It may also have hit another Python as that loaded its first modules, which Python tells.
        is_at_start = re.search(r"supervisor\.py|from hpctune\.entry import", done.stderr)
        assert "Traceback" not in done.stderr or is_at_start, fault
    print(f"{injected} of {len(cases)} operations failed")
    assert injected > max(0.7 * len(cases), 2)


def command(*words):
    def run(strace, **options):
        strace += ["--seccomp-bpf", HPCTUNE, *words]
        return subprocess.run(strace, capture_output=True, timeout=120, **options)

    return run


@pytest.mark.parametrize(
    "options", [TUNING, ("--learn", "app.toml", *TUNING)], ids=["run", "learn"]
)
def test_run(known, options):
    for case, done, ran in sweep(known, command("run", *options, "--", "./witness", "{x}")):
        assert (done.returncode, ran) in [(7, f"ran {x}\n") for x in (0, 1, 2)], case


def test_env(known):
    for case, done, _ in sweep(known, command("env", *TUNING), slice(1, None, 3)):
        assert done.returncode == 0, case
        assert "export TUNED=2\n" in done.stdout or not done.stdout, case
        assert done.stdout or done.stderr.count("warning") == 1, case


def test_the_wrapper(known):
    script = "#!./witness\nthe whole script\n"
    known.write(wrap(script, "job", Request(kbs=("app.h5",))), "job.sh")

    def run(strace, **options):
        """Traced only once bash has read the script, which any job needs."""
        words = ["bash", "-pc", 'IFS= read -rd "" text < "$0"; echo; read; eval "$text"', "job.sh"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(words, **pipes, **options) as job:
            job.stdout.readline()
            with subprocess.Popen([*strace, "-p", str(job.pid)], **options) as tracer:
                status = Path(f"/proc/{job.pid}/status")
                wait_until(lambda: tracer.poll() or "TracerPid:\t0" not in status.read_text())
                output = job.communicate("\n", timeout=120)
        require(tracer.returncode == 0, "strace may not attach to a process")
        return subprocess.CompletedProcess(words, job.returncode, *output)

    for case, done, ran in sweep(known, run):
        assert (done.returncode, ran) == (7, f"ran {script}\n"), case


@pytest.mark.parametrize("limit", ["--fsize=0", "--nofile=64"])
def test_the_wrapper_under_a_limit(known, limit):
    known.write(wrap('#!/bin/sh\necho $TUNED "$1"; exit 7', "job", Request(kbs=("app.h5",))), "job")
    known.hpctune = ("prlimit", limit, "bash", "-p", "job")
    env = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "here", "TMPDIR": str(known.folder)}
    assert known("a b", env=env, status=7).stdout == "2 a b\n"
