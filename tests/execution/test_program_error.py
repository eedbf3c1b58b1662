"""What a failed trial is quoted with. The launchers' lines are those of Slurm and Open MPI 4."""

import pytest

from hpctune.execution.program_error import headline, program_error
from hpctune.knowledge.records import Observation
from hpctune.self_tuning.wording import failure_text

STEPS = "".join(f"step {n} error = {1 / n:e}\n" for n in range(1, 41))
SRUN = "".join(f"srun: error: n2: task {n}: Exited with exit code 255\n" for n in range(30))
RULE = "-" * 74
ABORT = f"""{RULE}
MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD
with errorcode 3.
{RULE}
[n1:26170] 1 more process has sent help message help-mpi-api.txt / mpi-abort
"""
SIGNAL = "mpirun noticed that process rank 1 with PID 0 on node n1 exited on signal 9 (Killed)."
OOM = "slurmstepd-n1: error: Detected 1 oom-kill event(s) in StepId=7.0."
MISSING = 'FATAL: "env": executable file not found in $PATH'
TRACEBACK = """Traceback (most recent call last):
  File "solve.py", line 3, in <module>
    raise ValueError("too few cells")
ValueError: too few cells
"""


@pytest.mark.parametrize(
    ("stdout", "stderr", "expected"),
    [
        ("", f"{MISSING}\n" * 4 + SRUN, MISSING),
        ("", f"0: \033[31m{MISSING}\033[0m\n1: {MISSING}\n{SRUN}", MISSING),
        (f"{STEPS}ERROR: Lost atoms\nLast command: run 9\n", ABORT, "ERROR: Lost atoms"),
        (STEPS, f"rank 1: 7 does not divide 64\n{ABORT}", "rank 1: 7 does not divide 64"),
        ("", f"Fatal error:\nToo many ranks\n\nSee /Errors\n{SRUN}", "Fatal error: Too many ranks"),
        (STEPS, TRACEBACK * 2 + SRUN, "ValueError: too few cells"),
        ("", "a.c:1:19: error: no x\nmake: *** [all] Error 1\n", "a.c:1:19: error: no x"),
        (STEPS, f"{RULE}\n{SIGNAL}\n{RULE}\n", SIGNAL),
        (f"cannot find a restart, so starting anew\n{STEPS}", f"{OOM}\n{SRUN}", OOM),
        ("", SRUN, "srun: error: n2: task 2: Exited with exit code 255"),
        ("", "", ""),
    ],
)
def test_the_cause_is_quoted_once_and_without_the_launcher_s_echoes(stdout, stderr, expected):
    error = program_error([stdout.encode(), stderr.encode()])
    assert headline(error) == expected
    assert len(set(error.splitlines())) == len(error.splitlines()) < 15
    assert "MPI_ABORT" not in error and ("srun" in expected or "srun" not in error)


def test_an_early_error_is_found_before_a_long_output():
    error = program_error([b"", b"Error: no licence\n" + SRUN.encode() * 3000])
    assert error == "Error: no licence"


def test_tune_s_warning_of_a_record_with_only_a_log():
    common = {"id": "0", "time": 0, "revision": "", "host": "", "node_type": "", "node_seconds": 0}
    trial = Observation(
        **common,
        knobs={},
        input={},
        metrics={},
        status="failed",
        phase="explore",
        reason="the command exited with status 255",
        log=f"{MISSING}\n{SRUN}",
    )
    assert failure_text(trial, {}).endswith(f"status 255 (it printed: {MISSING})")
