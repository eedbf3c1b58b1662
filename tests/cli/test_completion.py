"""Completion, typed into real shells."""

import os
import pty
import select
import shutil
import subprocess

import click
import pytest
from click.shell_completion import ShellComplete

from hpctune.cli import hpctune

from support import BIN, require, wait_until

# For each shell: how it starts, and its line from the manual.
SHELLS = {
    "bash": (["--norc"], 'eval "$(hpctune completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -uD; eval "$(hpctune completion zsh)"'),
    "fish": (["--no-config"], "hpctune completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_a_command_an_option_a_choice_and_a_file(shell, tmp_path):
    require(shutil.which(shell), f"{shell} is not installed")
    (tmp_path / "solver-folder.txt").touch()
    options, enable = SHELLS[shell]
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = ["setsid", "--ctty", shell, *options, "-i"]
    typed, screen = tmp_path / "typed", bytearray()

    def has_run():
        if select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 65536))
        return typed.exists() and typed.read_text().endswith("\n")

    with subprocess.Popen(command, cwd=tmp_path, env=env, **streams) as process:
        try:
            # Ctrl-A goes back to the start of the line, so that it is printed instead of run.
            keys = "hpctune ini\t--exa\tste\t-o sol\t>typed\1echo "
            os.write(keyboard, f"{enable}\n{keys}\n".encode())
            wait_until(has_run)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert typed.read_text() == "hpctune init --example stencil -o solver-folder.txt\n", screen


def completions(line):
    *words, last = line.split(" ")
    items = ShellComplete(hpctune, {}, "hpctune", "").get_completions(words, last)
    return [item.value if item.type == "plain" else item.type for item in items]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("c", ["campaign", "convert", "completion"]),
        ("plug", []),
        ("--v", ["--version"]),
        ("campaign s", ["submit", "status", "stop"]),
        ("campain sb", ["sbatch"]),
        ("run --policy o", ["off", "online", "offline"]),
        ("run --input n --pol", ["--policy"]),
        ("run --kb ", ["file"]),
        ("run --kb app.h5 -- ./sol", ["file"]),
        ("doctor --kb ", ["file"]),
        ("sbatch -- ", ["file"]),
        ("campaign run ", ["file"]),
        ("threads check --file ", ["file"]),
    ],
)
def test_what_is_offered(line, expected):
    assert completions(line) == expected


def test_no_summary_has_a_comma_at_which_fish_would_cut_it():
    ctx = click.Context(hpctune)
    for group in (hpctune, *(hpctune.get_command(ctx, name) for name in ("campaign", "threads"))):
        assert not [item.help for item in group.shell_complete(ctx, "") if "," in item.help]
