"""Which of a script's lines are caught, in real shells. A recorder stands in for `hpctune`."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from hpctune.errors import BadInput
from hpctune.launch.catching import preload
from hpctune.launch.request import TuneRequest

from support import NASTY, require

PROGRAMS = [("solver*", ()), ("suite", ("run", "rerun"))]
RECORDER = """
    #!/bin/sh
    [ "$1" = tune ] && rm -f "$HPCTUNE_CAUGHT"
    while [ "$1" != -- ]; do shift; done; shift
    echo "$*" >> "$TOP/caught"
    unset HPCTUNE_CAUGHT HPCTUNE_CAUGHT_LOG
    exec "$@"
"""
LAUNCHER = '#!/bin/sh\nwhile case $1 in -*) ;; *) false ;; esac; do shift; done; "$@"'


@pytest.fixture
def run(project, monkeypatch):
    """Runs a script as Slurm would, and returns what it printed and which lines were caught."""
    for name in ("solver", "suite", "other"):
        project.write(f'#!/bin/sh\necho {name} "$@"; exit ${{STATUS:-0}}', f"bin/{name}", True)
    for name in ("srun", "mpirun"):
        project.write(LAUNCHER, f"bin/{name}", True)
    project.write('#!/bin/sh\nshift 2; exec "$@"', "bin/apptainer", True)
    recorder = project.write(RECORDER, "recorder", True)
    monkeypatch.setattr(preload, "guard_words", lambda: [str(recorder)])

    def run(script, shell="/bin/bash", is_tuned=True, env=None, status=0):
        require(shutil.which(shell.split()[0]), f"{shell} is not installed")
        path = project.write(f"#!{shell}\n{script}\n", "job", True)
        (project.folder / "caught").unlink(missing_ok=True)
        top = str(project.folder)
        env = os.environ | {"PATH": f"{top}/bin:/usr/bin:/bin", "TOP": top} | (env or {})
        # The starter keeps its process id, and learns its variables once that is known.
        starter = 'read -r _; mapfile -d "" -t all < "$1.env"; exec env "${all[@]}" "$1"'
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = ["bash", "-c", starter, "bash", path]
        job = subprocess.Popen(words, cwd=top, env=env, text=True, **pipes)
        added = preload.catching(TuneRequest(), PROGRAMS, env | {"SLURM_TASK_PID": str(job.pid)})
        project.write("".join(f"{n}={v}\0" for n, v in added.items() if is_tuned), "job.env")
        stdout, stderr = job.communicate("\n", timeout=60)
        assert job.returncode == status, stderr
        return stdout, stderr, [line.replace(top, "TOP") for line in project.lines("caught")]

    return run


LINES = {
    "solver a": "solver a",
    "srun -n2 solver a > out 2>&1; cat out": "srun -n2 solver a",
    'M=mpirun; E=solver; $M -np $E "$((1 + 1))"': "mpirun -np solver 2",
    '"$TOP/bin/srun" "$TOP/bin/solver"': "TOP/bin/srun TOP/bin/solver",
    "cd bin; ./solver": "./solver",
    "A=b solver": "solver",
    "env A=b nice srun solver": "srun solver",
    'env -i TOP="$TOP" PATH="$PATH" sh -c \'solver a\'': "solver a",
    "timeout 100 stdbuf -oL nohup solver": "solver",
    "exec srun solver": "srun solver",
    "srun apptainer exec image solver": "srun apptainer exec image solver",
    "apptainer exec image mpirun solver": "apptainer exec image mpirun solver",
    "solver <<END | tr a-z A-Z\ntext\nEND": "solver",
    "solver a & wait": "solver a",
    'step() { for n in 1; do (solver "$1" $n); done; }; step a': "solver a 1",
    'echo "$(eval "solver a")"': "solver a",
    "echo 'solver a' > part; . ./part": "solver a",
    "printf '#!/usr/bin/env bash\\nsolver a' > solver.sh; chmod +x *.sh; ./solver.sh": "solver a",
    "echo 'solver a' > bare; chmod +x bare; ./bare": "solver a",
    "echo a | xargs solver": "solver a",
    "unset LD_PRELOAD; PATH=/bin; PATH=$TOP/bin:$PATH; sh -c 'solver a'": "solver a",
    "suite prepare; srun suite prepare; other solver; suite -q rerun": "suite -q rerun",
    "trap 'solver last' EXIT; trap 'echo got' USR1; kill -USR1 $$": "solver last",
    "srun sh -c 'other;\"solver\"'; srun sh -c other": 'srun sh -c other;"solver"',
    "PATH=/nowhere:$PATH; srun solver": "srun solver",
}


@pytest.mark.parametrize("shell", ["/bin/bash -eu", "/bin/dash -eu", "/bin/zsh -f"])
def test_each_way_to_write_a_line_is_caught_once_and_does_as_before(run, shell):
    for script, line in LINES.items():
        plain, _, none = run(script, shell, is_tuned=False)
        assert (run(script, shell), none) == ((plain, "", [line]), []), script


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("/bin/bash -l", 'PATH=$TOP/bin:$PATH; time srun solver "a b"'),
        ("/bin/bash --posix", 'command srun solver "a b"'),
        ("/usr/bin/env bash", '/usr/bin/time -o times srun solver "a b"'),
        ("/bin/tcsh -f", 'set program = solver\nsrun $program "a b" >& out\ncat out'),
        ("/bin/ksh", 'srun solver "a b"; true'),
    ],
)
def test_other_shells(run, shell, script):
    assert run(script, shell)[::2] == ("solver a b\n", ["srun solver a b"])


def test_the_script_and_its_programs_see_nothing_of_it(run):
    script = """
        env | sort; export -p; sh -c 'env | sort'; srun env | sort
        command -v solver srun; which solver; type -t solver; trap -p; echo $- $0
        grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd
        grep -c hpctune /proc/self/maps; srun sh -c 'grep -c hpctune /proc/$$/maps'
        solver-missing; echo $?; STATUS=3 solver "$NASTY"; echo $?
        exit 7
    """
    for preloads in ({}, {"LD_PRELOAD": "libm.so.6"}, {"LD_PRELOAD": ""}):
        options = {"env": {"NASTY": NASTY} | preloads, "status": 7}
        assert run(script, **options)[:2] == run(script, is_tuned=False, **options)[:2]
    run("solver; kill $$", status=-signal.SIGTERM)


def test_a_path_that_the_script_does_not_export(run):
    assert run("export -n PATH; solver")[::2] == ("solver\n", ["TOP/bin/solver"])


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/dash", "/bin/zsh -f"])
@pytest.mark.parametrize("start", ["", "exec "])
def test_the_log_says_once_that_no_line_was_caught(run, shell, start, tmp_path):
    script = f"(suite prepare); sh -c true; exec 2>/dev/null; {start}srun -n2 other 'a b'"
    _, stderr, caught = run(script, shell)
    (notice,) = stderr.splitlines()
    assert "no line was caught" in notice and not caught
    assert notice.endswith(": hpctune tune -- srun -n2 other 'a b'")
    assert not list(tmp_path.glob("cache/hpctune/choices/uncaught*"))


def test_nothing_is_caught_within_a_launcher_or_an_interpreter(run, project):
    """Each task would run trials of its own. `tune` gets the whole line, and declines it."""
    assert run("srun sh -c ': && solver'")[2] == ["srun sh -c : && solver"]
    _, stderr, caught = run("perl -e 'system(\"solver; true\")'")
    assert "no line was caught" in stderr and not caught
    _, stderr, caught = run('system("solver; true")', "/usr/bin/perl")
    assert "no line was caught" in stderr and not caught


def test_the_one_word_form_is_left_alone(run, project):
    project.write('#!/bin/sh\nshift 2; exec "$@"', "bin/hpctune", True)
    assert run("time hpctune tune -- srun solver 2>&1")[::2] == ("solver\n", [])
    assert run("timeout 9 hpctune tune -- solver") == ("solver\n", "", [])


def test_hpctune_goes_missing_while_the_job_runs(run):
    stdout, stderr, _ = run("rm recorder; solver a")
    assert (stdout, stderr.count("\n"), "running untuned" in stderr) == ("solver a\n", 1, True)


def test_an_installation_with_a_space_in_its_path(run, project, monkeypatch):
    built = preload.LIBRARY
    monkeypatch.setattr(preload, "LIBRARY", project.folder / "catch.so")
    with pytest.raises(BadInput, match="was not built"):
        preload.catching(TuneRequest(), PROGRAMS, {})
    shutil.copy(built, preload.LIBRARY)
    assert run("sh -c solver") == ("solver\n", "", ["solver"])


def test_a_shell_with_an_old_c_library_can_load_it():
    listed = subprocess.run(["readelf", "-V", preload.LIBRARY], capture_output=True, text=True)
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", listed.stdout)) <= 17
