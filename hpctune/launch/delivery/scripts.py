"""Follows the tuned variables through the script or the command that starts the program.

Each function warns of what would undo them, and returns the variables to set besides. No warning
here fails a strict job: a script may mean to have its own value.
"""

import logging
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpctune.guard.calling_shell import SHELLS, calling_shell
from hpctune.launch.delivery.overrides import OverrideFinder, calls_of_env, read_script
from hpctune.slurm.exporting import exporting, exporting_command

WATCHER = Path(__file__).with_name("watch.bash")
WATCHED = "HPCTUNE_WATCH"
_BASH = re.compile(r"#!\s*(\S*/env\s+)?\S*\bbash(?![^\n]*\s-(-posix|\w*p))\b")
_PLAIN_EVAL = re.compile(r'\beval "\$\((?:[^|>]|\|\||2>)*\)"')
_MOST_WORDS, _MOST_FUNCTIONS = 40, 200
_WHO_WINS = (
    "A program that is started with that setting keeps it, unless a later line says that it was "
    "replaced"
)
_log = logging.getLogger(__name__)


def through_batch_script(
    script: str, tuned: Mapping[str, str], env: Mapping[str, str], has_plugin: bool
) -> dict[str, str]:
    """The plugin gives srun's tasks their variables, whatever `--export` says."""
    finder = OverrideFinder(_watched(tuned), env)
    finder.scan(script, "the job script")
    if has_plugin:
        finder.found = {name: each for name, each in finder.found.items() if not each.is_of_srun}
    return _warn_and_watch(finder, tuned, env, is_bash=bool(_BASH.match(script)))


def through_command(
    arguments: Sequence[str],
    variables: Mapping[str, str],
    tuned: Mapping[str, str],
    inherited: Mapping[str, str] = os.environ,
) -> tuple[list[str], dict[str, str]]:
    """`variables` are all that hpctune sets, and `tuned` those that the campaign asks for."""
    env, arguments = {**inherited, **variables}, exporting_command(variables, arguments)
    finder, is_bash = OverrideFinder(_watched(tuned), env), False
    for at, word in enumerate(arguments[:_MOST_WORDS] if _watched(tuned) else ()):
        after_shell = any(Path(each).name in SHELLS for each in arguments[:at][-4:])
        path = Path(word if at or "/" in word else shutil.which(word, path=env.get("PATH")) or word)
        script = read_script(path) if after_shell or os.access(path, os.X_OK) else ""
        if after_shell or script.startswith("#!"):
            finder.scan(script or word, word if script else "the command", path.parent)
            is_bash |= not at and bool(_BASH.match(script))
            is_bash |= at == 1 and bool(script) and Path(arguments[0]).name == "bash"
    plain = (word for word in arguments if not re.search(r"\s", word))
    finder.scan(" ".join(plain), "the command")
    added = _warn_and_watch(finder, tuned, env, is_bash)
    added |= exporting(variables, env)
    return arguments, added


def through_caller(variables: Mapping[str, str], tuned: Mapping[str, str]) -> dict[str, str]:
    """For `hpctune env`, in the script that calls it. A bash script is to load the watcher."""
    env = {**os.environ, **variables}
    pid, name, is_direct = calling_shell()
    finder, (script, path) = OverrideFinder(_watched(tuned), env), calling_script(pid, name)
    finder.scan(script, "the job script" if path.name == "slurm_script" else path.name, path.parent)
    added = _warn_and_watch(finder, tuned, env, is_bash=False)
    # Any other use, a filter included, may count on nothing but `export` lines.
    if is_direct and _BASH.match(script) and all(map(_PLAIN_EVAL.search, calls_of_env(script))):
        added |= _watch_list(finder, tuned)
    added |= exporting(variables, env)
    return added


def watching_line(variables: Mapping[str, str]) -> str:
    """What `hpctune env` prints after these variables."""
    return f". {shlex.quote(str(WATCHER))} || :\n" if WATCHED in variables else ""


def _warn_and_watch(
    finder: OverrideFinder, tuned: Mapping[str, str], env: Mapping[str, str], is_bash: bool
) -> dict[str, str]:
    if finder.found:
        _log.warning("%s. %s", "; ".join(map(str, finder.found.values())), _WHO_WINS)
    added = {}
    if is_bash and (watched := _watch_list(finder, tuned)):
        added = watched | {"BASH_ENV": re.sub(r"([$`\\])", r"\\\1", str(WATCHER))}
        if (own := env.get("BASH_ENV")) and own != added["BASH_ENV"]:
            added["HPCTUNE_BASH_ENV"] = own
    return added


def _watch_list(finder: OverrideFinder, tuned: Mapping[str, str]) -> dict[str, str]:
    entries = [f"{n}={v}" for n, v in _watched(tuned).items() if n not in finder.found]
    text = "".join(f"{each}\t" for each in entries if each.isprintable() and len(each) < 4096)
    # A function that inherits the DEBUG trap would inherit a RETURN trap too.
    functions = () if finder.traps_return else sorted(finder.functions)[:_MOST_FUNCTIONS]
    return {WATCHED: text + "".join(f"{name}\t" for name in functions)} if text else {}


def _watched(tuned: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in tuned.items() if not name.startswith("HPCTUNE_")}


def calling_script(pid: int, name: str) -> tuple[str, Path]:
    """That of the nearest shell above this process, if it calls `hpctune env`."""
    # bash keeps its script open, and may have changed its folder since.
    script = read_script(Path(name)) or read_script(Path(f"/proc/{pid}/fd/255"))
    return (script, Path(name)) if calls_of_env(script) else ("", Path())
