import pytest

from hpctune.errors import BadInput
from hpctune.spec.campaign import load_campaign

COMMAND = 'command = "touch ran {a}"\n'
KNOBS = "[knobs]\na = [1, 2]\n"

# Each file, and what its message must say.
FROM_THE_COMMAND_LINE = [
    (COMMAND + KNOBS + "[search]\nbugdet = 77", ["search.bugdet = 77", "'budget'"]),
    ('command = "touch ran {tiel}"\n[knobs]\ntile = [1]', ["command", "'tiel'", "'tile'"]),
    (COMMAND + KNOBS + '[goal]\nminimize = "tiem"', ["goal.minimize", "'tiem'", "'time'"]),
    (COMMAND + KNOBS + '[goal]\nsubject_to = ["eror < 1"]', ["goal.subject_to", "'eror'"]),
    (COMMAND + "[knobs]\na = { min = 9, max = 2 }", ["knobs.a", "min = 9", "backwards"]),
    (COMMAND + KNOBS + "[metrics]\ne = 'e = (\\S+'", ["metrics.e", "e = (\\S+", "regex"]),
    ('command = "no-such-program {a}"\n' + KNOBS, ["command", "'no-such-program' was not found"]),
    ('command = "./gone {a} | cat"\nshell = true\n' + KNOBS, ["command", "'./gone' was not found"]),
    (COMMAND + 'build = "no-such-cc"\n' + KNOBS, ["build", "'no-such-cc' was not found"]),
    (COMMAND + KNOBS + "b = [1 2]\n", ["line 4", "b = [1 2]"]),
    (COMMAND + 'restrictions = ["a > 5"]\n' + KNOBS, ["restrictions", "a > 5", "no configuration"]),
    (COMMAND + """restrictions = ["open('ran', 'w')"]\n""" + KNOBS, ["restrictions", "open('ran'"]),
    (
        COMMAND + 'restrictions = ["a < 9**9**9"]\n' + KNOBS,
        ["restrictions", "9**9**9", "too large"],
    ),
    (COMMAND + 'restrictions = ["9**9**9**a > 1"]\n' + KNOBS, ["restrictions", "too large"]),
    (COMMAND + KNOBS + '[trial]\ncopy = ["mesh/"]', ["trial.copy", "mesh"]),
]
FROM_THE_LOADER = [
    (KNOBS, ["command is missing"]),
    (KNOBS + COMMAND, ["under [knobs]"]),
    (COMMAND, ["nothing to tune"]),
    (COMMAND + "name = \u201capp\u201d\n" + KNOBS, ["line 2", r"'\u201c'", "retype"]),
    (COMMAND + "[knobs]\na =\xa0[1]", ["line 3", r"'\xa0'", "retype"]),
    ((COMMAND + KNOBS).replace("\n", "\r"), ["line 1", r"'\r'"]),
    (COMMAND + "budget = 5\n" + KNOBS, ["budget = 5", "under [search]"]),
    (COMMAND + KNOBS + "baseline = { a = 1 }", ["baseline", "top of the file"]),
    (COMMAND + KNOBS + 'restrictions = ["a > 1"]', ["restrictions", "top of the file"]),
    (COMMAND + KNOBS + '[search]\nbudget = "ten"', ['search.budget = "ten"', "integer"]),
    (COMMAND + KNOBS + "[search]\nbudget = 0", ["search.budget = 0", ">= 1"]),
    (COMMAND + KNOBS + '[search]\naim = "bets"', ["search.aim", "'best'"]),
    (
        COMMAND + KNOBS + "[metrics]\ne = { regex = 'x', reduce = 'avg' }",
        ["metrics.e.reduce", "median"],
    ),
    (COMMAND + KNOBS + "[metrics]\ne = '(a)(b)'", ["metrics.e", "one (group)"]),
    (COMMAND + KNOBS + "[metrics]\ntime = 'x'", ["metrics.time", "always measured"]),
    (COMMAND + KNOBS + '[metrics]\ne = "\\S+"', ["line 5", "single quotes"]),
    (COMMAND + KNOBS + "[trial]\nexpect = '['", ["trial.expect", "regex"]),
    (COMMAND + KNOBS + "[trial]\ntimeout = -1", ["trial.timeout = -1"]),
    (COMMAND + KNOBS + "[trial]\ntasks = 4", ["trial.tasks = 4", "{launch}"]),
    (COMMAND + KNOBS + '[trial]\ntemplates = { "../x" = "app.toml" }', ["inside the trial"]),
    (COMMAND + KNOBS + '[trial]\ntemplates = { x = "gone.in" }', ["trial.templates.x", "gone.in"]),
    (COMMAND + KNOBS + '[env]\nX = "{b}"', ["env.X", "'b'"]),
    (COMMAND + KNOBS + '[env]\n"A;B" = "1"', ["env.A;B", "letters"]),
    (COMMAND + "[knobs]\na = []", ["knobs.a = []"]),
    (COMMAND + "[knobs]\na = 4", ["knobs.a = 4"]),
    (COMMAND + "[knobs]\na = [nan]", ["knobs.a", "finite"]),
    (COMMAND + '[knobs]\na = ["\\u0000"]', ["knobs.a", "NUL"]),
    (COMMAND + "[knobs]\na = { min = 1, mx = 4 }", ["knobs.a.mx = 4", "'max'"]),
    (COMMAND + "[knobs]\na = { min = 0.1, max = 0.9 }", ["knobs.a", "give a step"]),
    (COMMAND + "[knobs]\na = { min = 1, max = 9, step = 0 }", ["knobs.a", "above 0"]),
    (COMMAND + "[knobs]\na = { min = 0, max = 9, factor = 2 }", ["knobs.a", "min above 0"]),
    (COMMAND + KNOBS + "time = [1]", ["knobs.time", "already a metric"]),
    (COMMAND + "baseline = { b = 1 }\n" + KNOBS, ["baseline", "'b'"]),
    (COMMAND + "baseline = {}\n" + KNOBS, ["baseline", "'a'"]),
    (
        COMMAND + 'baseline = { a = 1 }\nrestrictions = ["a > 1"]\n' + KNOBS,
        ["baseline", "restrictions"],
    ),
    (COMMAND + KNOBS + '[goal]\nsubject_to = ["time < baseline.time"]', ["no baseline"]),
    (COMMAND + KNOBS + '[goal]\nsubject_to = ["time"]', ["comparison"]),
    (COMMAND + KNOBS + '[goal]\nminimize = "time"\nmaximize = "a"', ["not both"]),
    (COMMAND + 'restrictions = ["time < 1"]\n' + KNOBS, ["restrictions", "'time'"]),
    (COMMAND + 'restrictions = ["{a} < 2"]\n' + KNOBS, ["without braces"]),
    (COMMAND + 'restrictions = ["a < 2"]\n[knobs]\na = ["x"]', ["'a' is text"]),
    (COMMAND + KNOBS + "[[inputs]]\nn = 1\n[[inputs]]\nm = 1", ["inputs[2]", "same fields"]),
    (COMMAND + 'input_keys = ["mesh"]\n' + KNOBS, ["input_keys", "'mesh'"]),
    ('command = "seq {a} | wc"\n' + KNOBS, ["'|'", "shell = true"]),
    ('command = "echo \'{a}"\n' + KNOBS, ["command", "quotation"]),
    ('command = "{build_dir}/x"\n' + KNOBS, ["needs a build"]),
    (COMMAND + 'build = "{launch} cc"\n' + KNOBS, ["{launch} can stand only in command"]),
    (COMMAND + KNOBS + "[trial]\nlauncher = 'srun'", ["trial.launcher", "needs {launch}"]),
    (COMMAND + KNOBS + "[trial]\ncpus = 1.5", ["trial.cpus", "positive whole number"]),
    (COMMAND + KNOBS + "[trial]\nmemory = '{nn}G'", ["trial.memory", "unknown knob"]),
    (COMMAND + KNOBS + "[trial]\ncpus = '2 *'", ["trial.cpus", "not a valid expression"]),
    (COMMAND + 'build = "make A={a}"\n' + KNOBS, ["build", "{build_dir}"]),
]


@pytest.mark.parametrize(("text", "parts"), FROM_THE_COMMAND_LINE)
@pytest.mark.parametrize("command", ["check", "run"])
def test_exits_2_and_leaves_no_trace(project, command, text, parts):
    project.write(text)
    result = project("campaign", command, "app.toml", status=2)
    assert [part for part in ["app.toml", *parts] if part not in result.stderr] == [], result.stderr
    assert result.stdout == ""
    assert [path.name for path in project.folder.iterdir()] == ["app.toml"]


@pytest.mark.parametrize(("text", "parts"), FROM_THE_LOADER)
def test_names_the_key_and_the_value(project, text, parts):
    with pytest.raises(BadInput) as caught:
        load_campaign(project.write(text))
    assert [part for part in parts if part not in str(caught.value)] == [], caught.value


def test_a_file_saved_on_windows_is_not_bad(project):
    path = project.folder / "app.toml"
    text = COMMAND + 'setup = """\nmodule purge\nmodule load gcc\n"""\n' + KNOBS
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    campaign = load_campaign(path)
    assert (campaign.spaces[0].size, campaign.file.setup) == (2, "module purge\nmodule load gcc\n")
