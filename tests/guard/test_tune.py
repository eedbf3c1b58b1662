"""The guard of `hpctune tune`, with stand-ins for its worker that misbehave in every way."""

import os
import signal
import subprocess
import sys

import pytest

from hpctune.guard.handover import GUARD

from support import ROOT, is_alive, wait_until

WORKER = f"""\
import os, signal, subprocess, sys, time
sys.path.append({str(ROOT)!r})
from hpctune.guard.channel import Guard
guard = Guard(*map(int, sys.argv[1].split(",")[1:3]))
words = sys.argv[sys.argv.index("--") + 1 :]

def start_trial(seconds=60):
    guard.go_live(seconds)
    os.makedirs("scratch/trial")
    os.symlink(os.getcwd(), "scratch/trial/input")
    guard.remove_later("scratch")
    daemon = "(sleep 100 & echo $! > pid; mv pid trial; wait) & wait"
    subprocess.Popen(daemon, shell=True, start_new_session=True)
    while not os.path.exists("trial"):
        time.sleep(0.01)
"""
READER = ("sh", "-c", "cat; echo {x}; exit 7")


def tune(project, worker, *options):
    script = project.write(WORKER + worker.replace("; ", "\n"), "worker.py")
    project.hpctune = (GUARD, "--python", sys.executable, str(script), "--", "tune", *options, "--")
    return project


def here_document(text):
    outlet, inlet = os.pipe()
    os.write(inlet, text)
    os.close(inlet)
    return os.fdopen(outlet)


def no_trial_is_left(project):
    (pid,) = project.lines("trial")
    return not is_alive(pid) and not (project.folder / "scratch").exists()


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("os.abort()", "signal 6"),
        ("guard.fail('a recipe is wrong')", "a recipe is wrong"),
        ("guard.go_live(1); time.sleep(100)", "did not finish in 1 s"),
        ("guard.exec(['./missing'], {})", "cannot run ./missing"),
    ],
)
def test_a_failure_in_a_trial_costs_one_warning_and_leaves_nothing(project, failure, cause):
    with project.write("the input\n", "in").open() as stdin:
        worker = f"start_trial(); os.read(0, 4); {failure}"
        done = tune(project, worker)(*READER, stdin=stdin, status=7)
    assert done.stdout == "the input\n{x}\n"
    (warning,) = done.stderr.splitlines()
    assert cause in warning and warning.endswith("; running untuned")
    assert no_trial_is_left(project)
    assert project.lines("in") == ["the input"]


def test_only_the_time_before_the_trials_is_limited_by_the_timeout(project):
    env = {"HPCTUNE_TIMEOUT": "1"}
    done = tune(project, "time.sleep(100)")("echo", "untuned", env=env)
    assert (done.stdout, "did not finish in 1 s" in done.stderr) == ("untuned\n", True)
    tune(project, "guard.go_live(60); time.sleep(3.2); guard.exec(['echo', 'tuned'], {})")
    done = project("echo", "untuned", env={"HPCTUNE_TIMEOUT": "3"})
    assert (done.stdout, done.stderr) == ("tuned\n", "")


def test_without_python(project):
    project.hpctune = (GUARD, "--python", "/nowhere/python", "script", "--", "tune")
    with here_document(b"the input\n") as stdin:
        done = project("--spend", "2m", "--", "A=b", *READER, stdin=stdin, status=7)
    assert done.stdout == "the input\n{x}\n"
    assert done.stderr.endswith("No such file or directory; running untuned\n")
    for option in ("--dry-run", "--trials-only"):
        assert not project(option, "--", "echo", "ran", status=1).stdout


def test_bad_usage_is_an_error_unless_it_would_end_a_job(project):
    tune(project, "guard.exit(2)")
    assert not project("echo", "ran", status=2).stdout
    done = project("sh", "-c", "echo ran $HPCTUNE_CAUGHT", env={"HPCTUNE_CAUGHT": "marker"})
    assert done.stdout == "ran\n"
    assert project("echo", "ran", env={"SLURM_JOB_ID": "7"}).stdout == "ran\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_the_trials_and_the_job(project, number):
    guard = tune(project, "start_trial(); time.sleep(100)").start("echo", "ran")
    wait_until(lambda: project.lines("trial"))
    guard.send_signal(number)
    assert (guard.communicate(timeout=60), guard.returncode) == (("", ""), -number)
    if number == signal.SIGKILL:
        wait_until(lambda: not is_alive(project.lines("trial")[0]))
    else:
        assert no_trial_is_left(project)


def test_a_warning_of_the_time_limit_in_a_trial_reaches_the_real_run(project):
    program = "trap 'echo checkpoint; exit 0' USR1; while sleep 0.1; do :; done"
    guard = tune(project, "start_trial(); time.sleep(100)").start("sh", "-c", program)
    wait_until(lambda: project.lines("trial"))
    guard.send_signal(signal.SIGUSR1)
    assert (guard.communicate(timeout=60)[0], guard.returncode) == ("checkpoint\n", 0)
    assert no_trial_is_left(project)


def test_the_scripts_own_children_outlive_the_trials(project):
    tune(project, "start_trial(); guard.exec(words, {})")
    script = 'exec > >(cat > copy); exec "$@"'
    project("echo", "ran", launcher=["bash", "-c", script, "bash"])
    assert project.lines("copy") == ["ran"]
    assert no_trial_is_left(project)


@pytest.mark.parametrize("is_file", [False, True])
def test_the_untuned_run_after_a_failed_one_reads_the_same_input(project, is_file):
    tuned = "guard.start(['sh', '-c', 'cat > read && exit 3'], {}, '')"
    tune(project, f"{tuned}; guard.wait(); guard.exec(words, {{}})")
    with project.write("in\n", "in").open() if is_file else here_document(b"in\n") as stdin:
        assert project(*READER, stdin=stdin, status=7).stdout == "in\n{x}\n"
    assert project.lines("read") == ["in"]


def test_a_run_that_was_signalled_is_not_repeated(project):
    tuned = "guard.start(['sh', '-c', 'echo > started && exec sleep 100'], {}, '')"
    guard = tune(project, f"{tuned}; guard.wait(); guard.exec(words, {{}})").start("echo", "again")
    wait_until(lambda: project.lines("started"))
    guard.terminate()
    assert (guard.communicate(timeout=60), guard.returncode) == (("", ""), -signal.SIGTERM)


def test_the_real_run_gets_each_signal_once(project):
    """Real-time signals queue, so none can hide behind another."""
    first, last = signal.SIGRTMIN + 1, signal.SIGRTMIN + 2
    counter = f"""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [{first}, {last}])
        print(flush=True)
        signal.sigwait([{last}])
        print(len(list(iter(lambda: signal.sigtimedwait([{first}], 0), None))))
    """
    tune(project, "guard.start(words, {}, ''); guard.exit(0)")
    program = project.write(counter, "counter.py")
    guard = project.start(sys.executable, program, start_new_session=True)
    guard.stdout.readline()
    os.killpg(guard.pid, first)
    guard.send_signal(first)
    guard.send_signal(last)
    assert guard.communicate(timeout=60) == ("2\n", "")


def test_what_is_started_beside_the_run_is_not_its_child(project):
    beside = "guard.start_beside(['sh', '-c', 'echo beside $0 >&2'])"
    program = "import os; print(os.getpid()); os.wait()"
    done = tune(project, f"{beside}; guard.exec(words, {{}})").start(
        sys.executable, "-c", program, stderr=subprocess.STDOUT
    )
    output = done.communicate(timeout=60)[0]
    assert f"beside {done.pid}" in output and "ChildProcessError" in output
