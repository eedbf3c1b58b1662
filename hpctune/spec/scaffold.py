"""A first campaign file for a command."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from hpctune.errors import BadInput
from hpctune.spec.files.toml_writing import toml_value
from hpctune.spec.scripts.launch_rewriting import with_launch
from hpctune.spec.trial.commands import Words

_TEMPLATE = """\
# Check this file with `hpctune campaign check`, and explore with `hpctune campaign run`.
name = {name}

# Write {{name}} wherever a knob's value belongs.
{command}

# setup = "module load gcc"     # bash, untimed; trials inherit its environment
# build = "cc {{flags}} app.c -o {{build_dir}}/app"   # untimed, and cached
# restrictions = ["tile * threads <= 256"]

# Today's setting, against which the gain is measured.
baseline = {{ {baseline} }}

[knobs]
{knobs}
# tile = {{ min = 8, max = 256, factor = 2 }}
# flags = [["-O2"], ["-O3", "-funroll-loops"]]    # a list becomes that many words

[env]
{env}

# [[inputs]]                    # a table for each input; fields fill placeholders too
# n = 512

[metrics]                       # time, cpu_time and max_rss are always measured
# error = 'error = (\\S+)'       # the last match in the output

# [progress]                    # for a long job: end each trial once its speed is known
# regex = '^step (\\d+)'         # the group is the work done so far
# total = 200_000               # the whole job's work, for which `time` is projected

[goal]
minimize = "time"
# subject_to = ["error <= 1.01 * baseline.error"]

[search]
budget = 50                     # configurations for each input
# max_node_hours = 10
# aim = "model"                 # predict every configuration, instead of seeking the best

[trial]
# timeout = 600                 # seconds
# expect = 'VERIFIED'           # a trial whose output lacks this is invalid
# copy = ["mesh/"]              # with these two, each trial runs in a folder of its own
# templates = {{ "input.dat" = "input.dat.in" }}
{sizes}

[slurm]                         # for `hpctune campaign submit`
# options = ["--nodes=4", "--time=2:00:00"]
"""
_NO_SIZES = '# tasks = "{p} * {q}"           # for an MPI program: command = "{launch} ./solver"'


def scaffold(words: Sequence[str], name: str = "") -> str:
    """Each placeholder becomes a knob. With none, the knob is the number of OpenMP threads."""
    names = sorted(Words(words).needed - {"trial_dir", "launch"})
    knobs = [f"{name} = [1, 2, 4]   # replace with the values to try" for name in names]
    words, sizes = with_launch(words, _is_line(words))
    if sizes and not names:
        sizes.setdefault("cpus", "{threads}")
    return _TEMPLATE.format(
        sizes="\n".join(f"{key} = {toml_value(v)}" for key, v in sizes.items()) or _NO_SIZES,
        name=toml_value(campaign_name(name) if name else name_for_command(words)),
        command=command_lines(words),
        baseline=", ".join(f"{name} = 1" for name in names or ["threads"]),
        knobs="\n".join(knobs or ["threads = { min = 1, max = 8, factor = 2 }"]),
        env=("# " if names else "") + 'OMP_NUM_THREADS = "{threads}"',
    )


def name_for_command(words: Sequence[str]) -> str:
    """The campaign is named after the command's program."""
    plain = [
        word for word in (words[0].split() if _is_line(words) else words) if word != "{launch}"
    ]
    return campaign_name(Path(plain[0]).stem if plain else "")


def campaign_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "", text) or "campaign"


def command_lines(words: Sequence[str]) -> str:
    """The `command` key, and `shell` if the command needs one."""
    command = words[0] if _is_line(words) else " ".join(map(_quote, words))
    needs_shell = _is_line(words) and re.search(r"[|&;<>$]", command)
    return f"command = {toml_value(command)}" + ("\nshell = true" if needs_shell else "")


def write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
    except FileExistsError:
        raise BadInput(f"{path} already exists; name another file with -o") from None


def _is_line(words: Sequence[str]) -> bool:
    """One quoted argument with spaces in it is a whole command line."""
    # Path.exists raises for a line that is too long to be a file's name.
    return len(words) == 1 and " " in words[0] and not os.path.exists(words[0])  # noqa: PTH110


def _quote(word: str) -> str:
    return word if re.fullmatch(r"[\w{}@%+=:,./-]+", word) else shlex.quote(word)
