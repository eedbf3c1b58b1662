"""How one trial is built, prepared, run and read."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from hpctune.errors import BadInput
from hpctune.spec.commands import Command, ShellCommand, Words, parse_command
from hpctune.spec.decoding import at_key
from hpctune.spec.files import read_bytes
from hpctune.spec.metrics import BUILT_IN_METRICS, Metric, Pattern
from hpctune.spec.placeholders import Template, check_placeholders
from hpctune.spec.schema import CampaignFile
from hpctune.spec.values import as_text

_COMPILER = re.compile(r"(.*[/-])?(g?cc|[gc]\+\+|clang(\+\+)?|icp?[cx]|nvcc|mpic(c|xx))(-[\d.]+)?")
_READ_BY_BUILD_TOOLS = re.compile(r"CC|CXX|FC|F77|F90|LD|(LD)?LIBS|\w*FLAGS|CMAKE_\w+")
_LAUNCH_KEYS = ("tasks", "cpus", "nodes", "gpus", "memory", "launcher")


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

    @property
    def runs_in_trial_dir(self) -> bool:
        return bool(self.copy or self.decks or self.prepare)

    @cached_property
    def output_files(self) -> dict[str, Template]:
        """The files that metrics and `expect` read."""
        patterns = [*self.metrics.values(), self.expect]
        return {p.file: Template(p.file) for p in patterns if p and p.file}

    @cached_property
    def names(self) -> frozenset[str]:
        """Every placeholder in use."""
        users: list[Command | Template | None] = [
            *(self.command, self.setup, self.build, self.prepare),
            *(*self.env.values(), *self.copy, *self.output_files.values()),
            *(deck.template for deck in self.decks.values()),
        ]
        return frozenset(name for user in users if user for name in user.names)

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
    for key in _LAUNCH_KEYS:
        if (size := getattr(file.trial, key)) is not None:
            with at_key(f"trial.{key}", size):
                raise BadInput("this key sizes {launch}, which is not available in this release")

    def command(key: str, written: str | tuple[str, ...]) -> Command:
        with at_key(key, written):
            return parse_command(written, file.shell)

    expect = file.trial.expect
    if expect is not None:
        with at_key("trial.expect", expect):
            expect = Pattern(regex=expect) if isinstance(expect, str) else expect
            expect.compile()
    build = command("build", file.build) if file.build else None
    return Recipe(
        folder=folder,
        command=command("command", file.command),
        setup=ShellCommand(file.setup) if file.setup else None,
        build=build,
        prepare=command("trial.prepare", file.trial.prepare) if file.trial.prepare else None,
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
    )


def check_recipe(recipe: Recipe, names: Collection[str]) -> None:
    """Check every placeholder against the knobs and input fields, and the folders in reach."""
    for_builds = {*names, "build_dir"} if recipe.build else set(names)
    for_trials = {*for_builds, "trial_dir"}
    uses: list[tuple[str, Command | Template | None, Collection[str]]] = [
        ("command", recipe.command, for_trials),
        ("setup", recipe.setup, names),
        ("build", recipe.build, for_builds),
        ("trial.prepare", recipe.prepare, for_trials),
        *((f"env.{variable}", value, for_trials) for variable, value in recipe.env.items()),
        *(("trial.copy", path, for_builds) for path in recipe.copy),
        *(("file", path, for_trials) for path in recipe.output_files.values()),
    ]
    for key, user, known in uses:
        if user:
            with at_key(key, user.text):
                if "build_dir" in user.names and not recipe.build:
                    raise BadInput("{build_dir} needs a build key")
                check_placeholders(user.names, known)
    for target, deck in recipe.decks.items():
        with at_key(f"trial.templates.{target}", deck.source.name):
            check_placeholders(deck.template.names, for_trials)
    if recipe.build:
        with at_key("build", recipe.build.text):
            check_placeholders(recipe.build_names, names)
            if recipe.builds_in_place and recipe.build_names:
                raise BadInput(
                    f"builds that differ by {', '.join(sorted(recipe.build_names))} would "
                    "overwrite each other; write the result into {build_dir}"
                )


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
