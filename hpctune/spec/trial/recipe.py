"""How one trial is built, prepared, run and read."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from hpctune.errors import BadInput
from hpctune.spec.decoding import at_key
from hpctune.spec.files.reading import read_bytes
from hpctune.spec.schema import CampaignFile, ConfineTable
from hpctune.spec.scripts.invocations import Invocations
from hpctune.spec.search_space.knobs import Domain, some_values
from hpctune.spec.trial.commands import Command, ShellCommand, Words, parse_command, parse_words
from hpctune.spec.trial.confinement import check_tasks_are_confined, read_confinement
from hpctune.spec.trial.launch_placeholder import LAUNCHER_NAMES
from hpctune.spec.trial.metrics import BUILT_IN_METRICS, Metric, Pattern
from hpctune.spec.trial.placeholders import Template, check_placeholders, check_width, formatted
from hpctune.spec.trial.progress import Progress
from hpctune.spec.trial.sizes import SIZE_KEYS, Sizing, size_expression
from hpctune.spec.values import Input, as_text

_COMPILER = re.compile(r"(.*[/-])?(g?cc|[gc]\+\+|clang(\+\+)?|icp?[cx]|nvcc|mpic(c|xx))(-[\d.]+)?")
_READ_BY_BUILD_TOOLS = re.compile(r"CC|CXX|FC|F77|F90|LD|(LD)?LIBS|\w*FLAGS|CMAKE_\w+")


@dataclass(frozen=True)
class Deck:
    """An entry of `templates`."""

    source: Path
    mode: int
    template: Template


@dataclass(frozen=True)
class Recipe:
    folder: Path
    command: Command
    setup: ShellCommand | None
    build: Command | None
    prepare: Command | None
    env: dict[str, Template]
    copy: tuple[Template, ...]
    decks: dict[str, Deck]
    metrics: dict[str, Metric]
    expect: Pattern | None
    timeout: float | None
    preparation_timeout: float | None
    parallel_builds: bool
    sizing: Sizing | None
    launcher: Words | None
    confinement: ConfineTable | None = None
    keeps_output: bool = False  # what the command prints is then the trial's result
    progress: Progress | None = None
    progress_metrics: tuple[str, ...] = ()  # those whose names the file has not taken
    memory_metrics: tuple[str, ...] = ()  # likewise
    measures_energy: bool = False
    stdin: Template | None = None

    @property
    def launches(self) -> int:
        """How often `command` and `prepare` name {launch}."""
        return sum(c.count("launch") for c in (self.command, self.prepare) if c)

    @cached_property
    def invocations(self) -> Invocations:
        """What `command` and `prepare` start, as far as it shows before `setup`."""
        return self.read_commands({**os.environ, **self.constants})

    def read_commands(self, env: Mapping[str, str]) -> Invocations:
        commands = [command for command in (self.prepare, self.command) if command]
        written = {os.path.normpath(name): deck.template.text for name, deck in self.decks.items()}
        return Invocations(commands, self.folder, env, written)

    @property
    def constants(self) -> dict[str, str]:
        """The entries of [env] that have no placeholder."""
        return {name: value.fill({}) for name, value in self.env.items() if not value.names}

    @property
    def runs_in_trial_dir(self) -> bool:
        return bool(self.copy or self.decks or self.prepare) and not self.confinement

    @cached_property
    def output_files(self) -> dict[str, Template]:
        """The files that metrics, `expect` and [progress] read."""
        patterns = [*self.metrics.values(), self.expect, self.progress]
        return {p.file: Template(p.file) for p in patterns if p and p.file}

    @property
    def _users(self) -> list[Command | Template]:
        users: list[Command | Template | None] = [
            *(self.command, self.setup, self.build, self.prepare, self.launcher, self.stdin),
            *(*self.env.values(), *self.copy, *self.output_files.values()),
            *(deck.template for deck in self.decks.values()),
        ]
        return list(filter(None, users))

    @cached_property
    def names(self) -> frozenset[str]:
        """Every placeholder in use."""
        names = frozenset(name for user in self._users for name in user.names)
        return names | self.sizing.names if self.sizing else names

    @property
    def formats(self) -> list[tuple[str, str]]:
        """Each placeholder that has a format, with that."""
        templates = (
            t for u in self._users for t in ([u] if isinstance(u, Template) else u.templates)
        )
        return list(dict.fromkeys(pair for t in templates for pair in t.formatted_slots))

    @cached_property
    def build_env(self) -> dict[str, Template]:
        """What a build gets of [env]: constants, and variables that it names or is known to read.

        A cached build must not depend on a knob that is no part of its key.
        """
        words = re.findall(r"\w+", self.build.text) if self.build else []
        return {
            variable: value
            for variable, value in self.env.items()
            if (not value.names or variable in words or _READ_BY_BUILD_TOOLS.fullmatch(variable))
            and "trial_dir" not in value.names
        }

    @cached_property
    def build_names(self) -> frozenset[str]:
        """The knobs and input fields that tell builds apart."""
        if not self.build:
            return frozenset()
        users: list[Command | Template | None] = [self.build, self.setup, *self.build_env.values()]
        names = {name for user in users if user for name in user.names}
        names.update(re.findall(r"HPCTUNE_KNOB_(\w+)", self.build.text))
        return frozenset(names - {"build_dir"})

    @property
    def builds_in_place(self) -> bool:
        users: list[Command | Template | None] = [self.build, *self.build_env.values()]
        return bool(self.build) and not any(user and "build_dir" in user.names for user in users)


def read_recipe(file: CampaignFile, folder: Path) -> Recipe:
    def command(key: str, written: str | tuple[str, ...]) -> Command:
        with at_key(key, written):
            parsed = parse_command(written, file.shell)
        parsed.look_up_in(file.words)
        return parsed

    expect = file.trial.expect
    if expect is not None:
        with at_key("trial.expect", expect):
            expect = Pattern(regex=expect) if isinstance(expect, str) else expect
            expect.compile()
    build = command("build", file.build) if file.build else None
    timed = command("command", file.command)
    prepare = command("trial.prepare", file.trial.prepare) if file.trial.prepare else None
    is_launched = any(c and "launch" in c.names for c in (timed, prepare))
    return Recipe(
        folder=folder,
        command=timed,
        setup=ShellCommand(file.setup) if file.setup else None,
        build=build,
        prepare=prepare,
        env={variable: Template(as_text(value)) for variable, value in file.env.items()},
        copy=tuple(Template(path) for path in file.trial.copy),
        decks={name: _deck(name, path, folder) for name, path in file.trial.templates.items()},
        metrics={name: _metric(name, written) for name, written in file.metrics.items()},
        expect=expect,
        timeout=file.trial.timeout,
        preparation_timeout=file.trial.preparation_timeout,
        parallel_builds=_is_one_compilation(build)
        if file.parallel_builds is None
        else file.parallel_builds,
        sizing=_sizing(file, is_launched),
        launcher=_launcher(file),
        confinement=read_confinement(file.trial, folder),
        progress=Progress.of(file.progress),
        stdin=Template(file.trial.stdin) if file.trial.stdin else None,
    )


def check_recipe(recipe: Recipe, names: Collection[str]) -> None:
    """Check every placeholder against the knobs and input fields, and the folders in reach."""
    for_builds = {*names, "build_dir"} if recipe.build else set(names)
    for_trials = {*for_builds, "trial_dir"}
    for_commands = {*for_trials, "launch", *["confine"] * bool(recipe.confinement)}
    uses: list[tuple[str, Command | Template | None, Collection[str]]] = [
        ("command", recipe.command, for_commands),
        ("setup", recipe.setup, names),
        ("build", recipe.build, for_builds),
        ("trial.prepare", recipe.prepare, for_commands),
        ("trial.launcher", recipe.launcher, {*for_trials, *LAUNCHER_NAMES}),
        ("trial.stdin", recipe.stdin, for_trials),
        *((f"env.{variable}", value, for_trials) for variable, value in recipe.env.items()),
        *(("trial.copy", path, for_builds) for path in recipe.copy),
        *(("file", path, for_trials) for path in recipe.output_files.values()),
    ]
    for key, user, known in uses:
        if user:
            with at_key(key, user.text):
                if "build_dir" in user.names and not recipe.build:
                    raise BadInput("{build_dir} needs a build key")
                check_placeholders(user.needed, known)
    for key, command in (("command", recipe.command), ("trial.prepare", recipe.prepare)):
        if command and recipe.confinement:
            with at_key(key, command.text):
                check_tasks_are_confined(command, names)
    for target, deck in recipe.decks.items():
        with at_key(f"trial.templates.{target}", deck.source.name):
            check_placeholders(deck.template.needed, for_trials)
    if recipe.build:
        with at_key("build", recipe.build.text):
            optional = {name for name, _ in recipe.formats}.difference(names)
            check_placeholders(build_names := recipe.build_names - optional, names)
            if recipe.builds_in_place and build_names:
                raise BadInput(
                    f"builds that differ by {', '.join(sorted(build_names))} would "
                    "overwrite each other; write the result into {build_dir}"
                )


def check_formats(recipe: Recipe, domains: Mapping[str, Domain], given: Sequence[Input]) -> None:
    """Finds a value that does not suit its placeholder before any trial does."""
    in_decks = {pair for deck in recipe.decks.values() for pair in deck.template.formatted_slots}
    for name, form in recipe.formats:
        values = some_values(domains[name]) if name in domains else []
        for value in (*values, *(each[name] for each in given if name in each)):
            (check_width if (name, form) in in_decks else formatted)(name, value, form)


def _sizing(file: CampaignFile, is_launched: bool) -> Sizing | None:
    for key in () if is_launched else ("tasks", "nodes", "launcher"):
        if (written := getattr(file.trial, key)) is not None:
            with at_key(f"trial.{key}", written):
                raise BadInput('this needs {launch} in the command, as in "{launch} ./solver"')
    sizes = {key: as_text(v) for key in SIZE_KEYS if (v := getattr(file.trial, key)) is not None}
    for key, text in sizes.items():
        with at_key(f"trial.{key}", text):
            size_expression(key, text)
    return Sizing(**sizes) if sizes or is_launched else None


def _launcher(file: CampaignFile) -> Words | None:
    if file.trial.launcher is None:
        return None
    with at_key("trial.launcher", file.trial.launcher):
        return parse_words(file.trial.launcher)


def _is_one_compilation(build: Command | None) -> bool:
    """Anything else, such as make, may leave intermediate files in the shared folder."""
    return isinstance(build, Words) and bool(_COMPILER.fullmatch(build.plain_words()[0].text))


def _deck(target: str, source: str, folder: Path) -> Deck:
    with at_key(f"trial.templates.{target}", source):
        path = PurePath(target)
        if path.is_absolute() or ".." in path.parts or not path.name:
            raise BadInput("the filled deck's name must be a path inside the trial's folder")
        template = Template.from_bytes(read_bytes(folder / source))
        return Deck(folder / source, (folder / source).stat().st_mode & 0o777, template)


def _metric(name: str, written: str | Metric) -> Metric:
    with at_key(f"metrics.{name}", written):
        if name in BUILT_IN_METRICS:
            raise BadInput(f"{name} is always measured; give this metric another name")
        metric = Metric(regex=written) if isinstance(written, str) else written
        if metric.compile().groups > 1:
            raise BadInput(
                "the regex may have one (group), for the number; write others as (?:...)"
            )
        return metric
