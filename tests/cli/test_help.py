"""Help, the reference page, and suggestions."""

import re
import shlex
import subprocess
import sys
import tomllib

import click
import pytest
from click.testing import CliRunner

from hpctune.cli import hpctune
from hpctune.cli.options import OneOf

from support import ROOT

REFERENCE = (ROOT / "docs/commands.md").read_text()


def walk(command=hpctune, path=()):
    yield " ".join(path), command
    if isinstance(command, click.Group):
        ctx = click.Context(command)
        for name in command.list_commands(ctx) + ["plugin"] * (not path):
            yield from walk(command.get_command(ctx, name), (*path, name))


COMMANDS = dict(walk())
LEAVES = [name for name, command in COMMANDS.items() if not isinstance(command, click.Group)]


def invoke(line):
    return CliRunner().invoke(hpctune, shlex.split(line), catch_exceptions=False)


def parse(line):
    """Returns the command that the line names, without running it."""
    name = max((name for name in LEAVES if f"{line} ".startswith(f"{name} ")), key=len)
    COMMANDS[name].make_context(name, shlex.split(line.removeprefix(name)))
    return name


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(name):
    done = invoke(f"{name} --help")
    assert done.exit_code == 0
    example = done.stdout.partition("  Example:\n")[2].partition("\n\n")[0]
    lines = re.findall(r"hpctune ([^|>)\n]+)", example)
    assert any(f"{used} ".startswith(f"{name} ".lstrip()) for used in list(map(parse, lines)))


def flags_of(option):
    return [*option.opts, *option.secondary_opts]


def public_options(command):
    return [each for each in command.params if isinstance(each, click.Option) and not each.hidden]


def test_every_option_is_explained():
    for name, command in COMMANDS.items():
        for option in public_options(command):
            assert option.help, (name, option.name)


@pytest.mark.parametrize("name", LEAVES)
def test_the_reference_has_exactly_the_options_of(name):
    (row,) = re.findall(rf"^\| `hpctune {name}[ `].*", REFERENCE, re.MULTILINE)
    if " TUNING" in row:
        row += REFERENCE.partition("[`TUNING`]")[2].partition("\n\n")[0]
    options = {flag for option in public_options(COMMANDS[name]) for flag in flags_of(option)}
    assert set(re.findall(r"`(--?[a-z][\w-]*)", row)) == options


def test_the_reference_has_no_other_command_and_every_variable():
    assert len(re.findall(r"^\| `hpctune ", REFERENCE, re.MULTILINE)) == len(LEAVES)
    sources = [*ROOT.glob("hpctune/**/*.py"), *ROOT.glob("hpctune/**/*.c")]
    text = "".join(path.read_text() for path in sources)
    used = set(re.findall(r'"(HPCTUNE_[A-Z_]+)', text))
    assert used == set(re.findall(r"`(HPCTUNE_[A-Z_]+)", REFERENCE))


def test_the_version_is_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert invoke("--version").stdout == f"hpctune, version {project['version']}\n"


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("campain run app.toml", "campaign"),
        ("campaign staus app.h5", "status"),
        ("status app.h5", "campaign status"),
        ("train app.toml", "threads train"),
        ("--verison", "--version"),
        ("run --polcy auto -- true", "--policy"),
        ("run --policy mixtrue -- true", "mixture"),
        ("export app.h5 --format CSV", "csv"),
        ("init --example stencl", "stencil"),
        ("completion bsh", "bash"),
    ],
)
def test_a_misspelt_name_gets_a_suggestion(line, meant):
    done = invoke(line)
    assert done.exit_code == 2
    assert re.search(f"did you mean '?{meant}", done.stderr, re.IGNORECASE)


def test_every_choice_suggests():
    kinds = {type(option.type) for command in COMMANDS.values() for option in command.params}
    assert OneOf in kinds and click.Choice not in kinds


def test_a_name_like_no_other_gets_the_list():
    message = invoke("xyzzy").stderr
    assert "known: advise, best, campaign," in message and "plugin" not in message


def test_help_and_completion_import_only_what_they_need():
    script = """
import sys
from hpctune.cli import hpctune
for words in (["--help"], ["campaign", "--help"], ["init", "--list"]):
    hpctune(words, standalone_mode=False)
assert "numpy" not in sys.modules
for name in sys.argv[1:]:
    hpctune([*name.split(), "--help"], standalone_mode=False)
    assert not {"matplotlib", "mpi4py", "scipy", "sklearn"} & sys.modules.keys(), name
"""
    subprocess.run([sys.executable, "-c", script, *LEAVES], check=True, stdout=subprocess.DEVNULL)
