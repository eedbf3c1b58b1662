"""How functions and programs are found, run and reported."""

import ctypes
import signal
import sys
from pathlib import Path

import pytest

from hpctune.errors import BadInput, HpctuneError
from hpctune.plugins.kinds import plugin_clustering
from hpctune.plugins.loading import find_plugin
from hpctune.signals import noting_signals
from hpctune.spec.schema import Executable

from support import NASTY, is_alive, wait_until

LEAVE_A_CHILD = 'sleep 60 & echo $! > child; echo "$1" > exchange; '
SUCCEED = 'printf "label\\n0\\n1\\n" > "$1/result.csv"'


def call(plugin):
    return plugin_clustering(plugin, {"n": [1, 2]}).tolist()


def failure(plugin):
    with pytest.raises(HpctuneError) as caught:
        call(plugin)
    message = str(caught.value)
    assert message.startswith(f"the clustering plug-in '{plugin.name}' ")
    assert caught.value.exit_status == 1 and "Traceback" not in message
    return message


def assert_nothing_is_left(project):
    wait_until(lambda: not is_alive(project.lines("child")[0]), seconds=5)
    assert not Path(project.lines("exchange")[0]).exists()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("powerlaw", "unknown model 'powerlaw'; did you mean 'power_law'"),
        ("rige", "did you mean 'ridge'"),
        ("pareto_front", "known: power_law, ridge"),
        ("./plain", 'name a program as { command = "./plain" }'),
        (Executable(command="./missing"), "model plug-in './missing': there is no file"),
        (Executable(command="./plain"), "is not executable"),
        (Executable(command="plain"), "not on PATH; write ./plain"),
        (Executable(command="cat | cat"), "no shell runs it"),
        (Executable(command="cat 'a"), "no closing quotation"),
        (Executable(command=()), "the command is empty"),
    ],
)
def test_a_method_that_cannot_be_found(example, project, method, message):
    project.write("", "plain")
    with pytest.raises(BadInput, match=message):
        find_plugin("model", method, project.folder, ["ridge"])


def test_finding_runs_nothing(function, script, project):
    assert function("model", "pass").name == "mine"
    assert script("model", "touch ran").name == "./mine"
    assert "my_plugin" not in sys.modules and not (project.folder / "ran").exists()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "raised ZeroDivisionError: division by zero ("),
        ("raise OSError", "my_plugin.py, line 5)"),
        ("sys.exit(0)", "raised SystemExit: 0"),
        ("return None", "returned None, not a dict of columns"),
        ("return {'label': 'ab'}", "returned 'ab' as the column 'label', not a list"),
        ("return {'label': [0, None]}", "returned None in row 2, column label"),
        ("return {'label': [0, 1], 'x': [0]}", "unequal length: label has 2, x has 1"),
    ],
)
def test_a_failing_function(function, body, cause):
    message = failure(function("clustering", f"print('why', end='', file=sys.stderr)\n{body}"))
    assert cause in message and message.endswith("its output ended with:\n  why")


@pytest.mark.parametrize(
    ("top", "cause"), [("import absent", "ModuleNotFoundError"), ("def (", "SyntaxError")]
)
def test_a_function_that_cannot_be_imported(function, top, cause):
    message = failure(function("clustering", "pass", top))
    assert f"could not be loaded from my_plugin:run: {cause}" in message


def test_a_function_neither_prints_nor_changes_our_tables(function, capfd):
    body = """
        print("python"); os.system("echo child"); ctypes.CDLL(None).printf(b"C")
        tables["features"]["n"].clear()
        return {"label": numpy.array([4, 2])}
    """
    plugin = function("clustering", body, top="import ctypes, numpy; print('import')")
    features = {"n": [1, 2]}
    assert plugin_clustering(plugin, features).tolist() == [0, 1]
    ctypes.CDLL(None).fflush(None)
    ctypes.CDLL(None).write(1, b"ours", 4)
    assert capfd.readouterr() == ("ours", "")
    assert features == {"n": [1, 2]}


def test_ctrl_c_in_a_function_is_no_failure(function):
    with pytest.raises(KeyboardInterrupt):
        call(function("clustering", "raise KeyboardInterrupt"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{SUCCEED}; exit 3", "exited with status 3"),
        ("kill -KILL $$", "was killed by signal 9"),
        ("true", "wrote no result.csv"),
        ('mkdir "$1/result.csv"', "cannot be read"),
        (r'printf "label\n\377\n" > "$1/result.csv"', "cannot be read"),
        (r'printf "label\n1\n2,3\n" > "$1/result.csv"', "2 cells for 1 columns in row 2"),
        ('echo label,label > "$1/result.csv"', "the column 'label' twice"),
    ],
)
def test_a_failing_program(script, text, cause):
    message = failure(script("clustering", f"seq 20000 >&2; {text}"))
    assert cause in message and message.endswith("19999\n  20000") and len(message) < 400


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("/dev/stdout", "printed over the limit of 2 GiB"),
        ('"$1/result.csv"', "wrote a result.csv over the limit of 1 GiB"),
    ],
)
def test_a_program_that_writes_without_end_is_ended(script, file, cause):
    assert cause in failure(script("clustering", f"truncate -s 3G {file}; sleep 600"))


def test_a_function_that_prints_without_end_is_ended(function):
    message = failure(function("clustering", "os.ftruncate(1, 3 << 30)\nprint('more')"))
    assert "printed over the limit of 2 GiB" in message


def test_a_program_in_python_shows_its_error_without_the_traceback(project):
    method = Executable(command=(sys.executable, "-Sc", "{}['key']"))
    message = failure(find_plugin("clustering", method, project.folder, ()))
    assert message.endswith("ended with:\n  KeyError: 'key'")


def test_a_program_with_a_missing_interpreter(script, project):
    plugin = script("clustering", "")
    project.write("#!/no/such/interpreter\n", "mine")
    assert "could not start" in failure(plugin)


def test_arguments_reach_a_program_unparsed_and_it_prints_nothing(script, project, capfd):
    script("clustering", f'printf %s "$1" | tee argument; shift; {SUCCEED}')
    method = Executable(command=("./mine", NASTY))
    assert call(find_plugin("clustering", method, project.folder, ())) == [0, 1]
    assert project.lines("argument") == [NASTY]
    assert capfd.readouterr() == ("", "")


def test_a_success_leaves_nothing_running(script, project):
    assert call(script("clustering", LEAVE_A_CHILD + SUCCEED)) == [0, 1]
    assert_nothing_is_left(project)


def test_a_timeout_ends_the_whole_group(script, project):
    assert "timeout of 0.5 s" in failure(script("clustering", LEAVE_A_CHILD + "wait", timeout=0.5))
    assert_nothing_is_left(project)


def test_a_request_to_stop_ends_the_group_and_still_reaches_the_campaign(script, project):
    with noting_signals() as received:
        message = failure(script("clustering", LEAVE_A_CHILD + "kill -TERM $PPID; wait"))
    assert "interrupted by SIGTERM" in message and received == [signal.SIGTERM]
    assert_nothing_is_left(project)
