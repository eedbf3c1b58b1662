"""A first campaign file for a command."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from hpctune.spec.commands import Words

_TEMPLATE = """\
# Check this file with `hpctune campaign check`, and explore with `hpctune campaign run`.
name = {name}

# Write {{name}} wherever a knob's value belongs.
command = {command}
{shell}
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

[goal]
minimize = "time"
# subject_to = ["error <= 1.01 * baseline.error"]

[search]
budget = 50                     # configurations for each input
# max_node_hours = 10

[trial]
# timeout = 600                 # seconds
# expect = 'VERIFIED'           # a trial whose output lacks this is invalid
# copy = ["mesh/"]              # with these two, each trial runs in a folder of its own
# templates = {{ "input.dat" = "input.dat.in" }}
# tasks = "{{p}} * {{q}}"           # for an MPI program: command = "{{launch}} ./solver"

[slurm]                         # for `hpctune campaign submit`
# options = ["--nodes=4", "--time=2:00:00"]
"""


def scaffold(words: Sequence[str]) -> str:
    """Each placeholder becomes a knob. With none, the knob is the number of OpenMP threads."""
    # One quoted argument with spaces in it is a whole command line.
    is_line = len(words) == 1 and " " in words[0] and not Path(words[0]).exists()
    command = words[0] if is_line else " ".join(map(_quote, words))
    needs_shell = is_line and re.search(r"[|&;<>$]", command)
    names = sorted(Words(words).names - {"trial_dir", "launch"})
    knobs = [f"{name} = [1, 2, 4]   # replace with the values to try" for name in names]
    program = command.split()[0] if is_line else words[0]
    return _TEMPLATE.format(
        name=_toml(re.sub(r"[^\w.-]", "", Path(program).stem) or "campaign"),
        command=_toml(command),
        shell="shell = true\n" if needs_shell else "",
        baseline=", ".join(f"{name} = 1" for name in names or ["threads"]),
        knobs="\n".join(knobs or ["threads = { min = 1, max = 8, factor = 2 }"]),
        env=("# " if names else "") + 'OMP_NUM_THREADS = "{threads}"',
    )


def _quote(word: str) -> str:
    return word if re.fullmatch(r"[\w{}@%+=:,./-]+", word) else shlex.quote(word)


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
