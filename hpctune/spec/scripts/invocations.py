"""What a command starts, also behind launchers and inside scripts, as far as reading tells."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path, PurePath

from hpctune.spec.scripts.launcher_line import LAUNCHER, is_launcher, split_options
from hpctune.spec.scripts.statements import ASSIGNMENT, expanded, statements
from hpctune.spec.trial.commands import Command, ShellCommand

COMMAND = "the command"
_SHELL = re.compile(r"(ba|da|k|z|t?c)?sh|source|\.")
_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|lua|julia|Rscript|node|java)[\d.]*")
_WRAPPER = re.compile(
    r"\{launch\}|\{confine\}|exec|eval|env|time|timeout|nice|ionice|chrt|nohup|setsid|stdbuf|numactl|taskset"
    r"|setarch|prlimit|hwloc-bind|likwid-\w+|perf|strace|valgrind|nsys|ncu|xargs|hpctune"
)
_DECLARING = ("export", "declare", "typeset", "local", "readonly")
_BUILD_TOOL = re.compile(
    r"[gc]?make|ninja|cargo|(g|nv|hip|mpii?)?cc|(g|c|clang|mpic)\+\+|clang|icp?[cx]|mpicxx|ftn"
    r"|(g|nv)fortran|if(ort|x)|mpii?f(ort|90)"
)
# Not the program under test, although a system update changes them.
_UTILITIES = frozenset(
    """: [ [[ apptainer awk base64 basename bc bzip2 case cat cd charliecloud chmod cmp command cp
    cut date dd df diff dirname docker du echo egrep exit expr false find flock for gawk getconf git
    grep gunzip gzip head hostname id jq kill ln ls lscpu md5sum mkdir mkfifo mktemp ml module mv
    nproc nvidia-smi paste podman printenv printf ps pwd read readlink realpath rm rmdir rsync sacct
    scancel scontrol sed seq set sha256sum shifter singularity sinfo sleep sort squeue ssh stat sync
    tac tail tar tee test touch tr trap true ulimit umask uname uniq unset wait wc which whoami xz
    yes""".split()  # noqa: SIM905
)
# In another language: a string that begins with a launcher, and is no docstring.
_LAUNCHER_IN_TEXT = re.compile(
    rf"""(?m)^[^#\n]*?(?<!["'])["'`](?:[\w./-]*/)?({LAUNCHER.pattern})["' ]"""
)
_WRITING = (
    r"(>|\s-o|\b(cp|mv|ln|install|rsync)\s[^;&|]*\s|\b(tee|patch)\s([^;&|]*\s)?"
    r"|\b(sed|perl)\s+(-\S+\s+)*-[a-z]*i.*\s)\s*+\S*"
)
_MOST_SCRIPT_BYTES, _MOST_SCRIPTS, _MOST_DEPTH, _LONGEST_LINE = 2**18, 32, 12, 1000


class Invocations:
    def __init__(
        self,
        commands: Sequence[Command],
        folder: Path,
        variables: Mapping[str, str],
        written: Mapping[str, str] = {},
    ) -> None:
        """`variables` have the PATH to search. `written` are scripts that each trial is given."""
        self._folder, self._variables, self._written = folder, dict(variables), written
        self._search_path = variables.get("PATH")
        self._on_path: dict[tuple[str, str], Path | None] = {}
        self.programs: dict[str, Path] = {}  # executables and scripts, by the word that names each
        self.searches_path = False  # for anything that might be such a program
        self.launchers: dict[str, str] = {}  # each with the script that names it, or COMMAND
        self.scripts: dict[str, str] = {}  # their text
        self.arguments: dict[str, list[str]] = {}  # of each shell script
        self._compiles, self._texts = False, [command.text for command in commands]
        for command in commands:
            if isinstance(command, ShellCommand):
                self._read_shell(command.text, COMMAND, 0)
            else:
                self._follow(command.example_words(), COMMAND, 0)

    def may_make(self, program: str) -> bool:
        """Whether the commands may write one of their programs themselves."""
        name = PurePath(program).name
        target = re.compile(rf"{_WRITING}(?<![\w.-]){re.escape(name)}(?![\w./-])")
        lines = "\n".join([*self._texts, *self.scripts.values()]).splitlines()
        is_written = any(target.search(line[:_LONGEST_LINE]) for line in lines if name in line)
        return "/" in program and (self._compiles or is_written)

    def _read_shell(self, script: str, where: str, depth: int) -> None:
        for written in statements(script):
            words = [part for word in written for part in expanded(word, self._variables)]
            is_declaring = bool(words) and words[0] in _DECLARING
            while words and ((found := ASSIGNMENT.fullmatch(words[0])) or is_declaring):
                self._variables |= {found[1]: found[2]} if found else {}
                del words[0]
            self._follow(words, where, depth)

    def _follow(self, words: list[str], where: str, depth: int) -> None:
        if not words or depth > _MOST_DEPTH:
            return
        first, *rest = words
        name = PurePath(first).name or first
        is_own = "/" in first and not first.startswith("/")  # whatever its name
        if is_launcher(first):
            self.launchers.setdefault(name, where)
            self._follow_launcher(name, rest, where, depth + 1)
        elif is_own:
            self._note_program(first, rest, depth)
        elif _SHELL.fullmatch(name) or _INTERPRETER.fullmatch(name):
            self._follow_interpreter(name, rest, where, depth + 1)
        elif _WRAPPER.fullmatch(name):
            self._follow_wrapper(rest, where, depth + 1)
        elif _BUILD_TOOL.fullmatch(name):
            self._compiles = True
        elif name not in _UTILITIES:
            self._note_program(first, rest, depth)

    def _follow_launcher(self, name: str, words: list[str], where: str, depth: int) -> None:
        if name == "sbatch":
            for at, word in enumerate(words):
                if word.startswith("--wrap"):
                    script = word.partition("=")[2] or "".join(words[at + 1 : at + 2])
                    return self._read_shell(script, where, depth)
                if self._text_of(word).startswith("#!"):
                    return self._note_program(word, words[at + 1 :], depth, is_script=True)
            return None
        for _, part in groupby(words, ":".__eq__):  # several programs
            self._follow(split_options(name, list(part))[1], where, depth)
        return None

    def _follow_interpreter(self, name: str, words: list[str], where: str, depth: int) -> None:
        is_shell = bool(_SHELL.fullmatch(name))
        for at, word in enumerate(words):
            if re.fullmatch(r"-[a-z]*[cm]" if not is_shell else r"-[a-z]*c[a-z]*", word):
                script = "".join(words[at + 1 : at + 2]) * is_shell
                return self._read_shell(script, where, depth)
            if word.startswith(("-", "+")) or (at and re.fullmatch("-[a-z]*[oOWX]", words[at - 1])):
                continue
            if name in ("source", "."):  # settings, and no program
                return self._read_script(word, self._text_of(word), [], depth, is_shell=True)
            if self._text_of(word):
                self._note_program(word, words[at + 1 :], depth, True, is_shell)
            break
        return None

    def _follow_wrapper(self, words: list[str], where: str, depth: int) -> None:
        """Its options are unknown, so the command begins at the first word that can be run."""
        for at, word in enumerate(words):
            may_be_value = at > 0 and re.fullmatch(r"-[^=]{2,}|-[^-]", words[at - 1])
            if word.startswith("-") or (may_be_value and word == "test"):
                continue
            if word in ("{launch}", "{confine}") or is_launcher(word) or self._located(word):
                return self._follow(words[at:], where, depth)
            self.searches_path |= bool(re.fullmatch(r"[A-Za-z][\w.+-]*", word))
        return None

    def _note_program(
        self,
        word: str,
        arguments: list[str],
        depth: int,
        is_script: bool = False,
        is_shell: bool = False,
    ) -> None:
        if is_script:
            word = word if "/" in word else f"./{word}"
        self.searches_path |= "/" not in word
        path = self._folder / word if is_script else self._located(word)
        if path and os.path.normpath(word) not in self._written:
            is_elsewhere = "/" not in word and self._variables.get("PATH") != self._search_path
            self.programs.setdefault(str(path) if is_elsewhere else word, path)
        text = self._text_of(word if "/" in word or not path else str(path))
        if is_script or text.startswith("#!"):
            self._read_script(word, text, arguments, depth, is_shell)

    def _read_script(
        self, word: str, text: str, arguments: list[str], depth: int, is_shell: bool
    ) -> None:
        if not text or word in self.scripts or len(self.scripts) == _MOST_SCRIPTS:
            return
        self.scripts[word] = text
        shebang = text.partition("\n")[0] if text.startswith("#!") else ""
        if is_shell or any(_SHELL.fullmatch(PurePath(each).name) for each in shebang[2:].split()):
            self.arguments[word] = arguments
            self._read_shell(text, word, depth + 1)
        else:
            for found in _LAUNCHER_IN_TEXT.finditer(text):
                self.launchers.setdefault(found[1], word)

    def _located(self, word: str) -> Path | None:
        if "\0" in word:
            return None
        if "/" in word:
            return self._folder / word if shutil.which(self._folder / word) else None
        if (key := (word, self._variables.get("PATH", os.defpath))) not in self._on_path:
            folders = ":".join(str(self._folder / each) for each in key[1].split(":"))
            found = shutil.which(word, path=folders)
            self._on_path[key] = Path(found) if found else None
        return self._on_path[key]

    def _text_of(self, word: str) -> str:
        """Of a file that may be a script, or else nothing."""
        if (text := self._written.get(os.path.normpath(word))) is not None:
            return text
        try:
            if not (path := self._folder / word).is_file():
                return ""
            with path.open("rb") as file:
                content = file.read(_MOST_SCRIPT_BYTES)
        except (OSError, ValueError):
            return ""
        return "" if b"\0" in content else content.decode(errors="replace")
