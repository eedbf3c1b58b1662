"""Each target gives bytes to one parser, in an empty current folder.

It may raise HpctuneError. Anything else is a crash.
"""

import io
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from unittest.mock import patch

from hpctune.errors import HpctuneError
from hpctune.execution.program_error import headline, program_error
from hpctune.interop.descriptions.converting import convert
from hpctune.interop.measurements.export import write_observations_csv
from hpctune.interop.measurements.importing import ImportRequest, import_file
from hpctune.knowledge.history import History
from hpctune.knowledge.storage.journal import check_journal, read_journal
from hpctune.knowledge.storage.store import Store
from hpctune.plugins.tables import Fault, finite_numbers, read_table, write_table
from hpctune.slurm import allocation, sbatch_line
from hpctune.spec.campaign import load_campaign
from hpctune.spec.files.decoration import undecorated
from hpctune.spec.search_space.columns import column_of
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.search_space.knobs import Choices, LinearRange
from hpctune.spec.search_space.listing import read_listing
from hpctune.spec.trial.commands import parse_command
from hpctune.spec.trial.metrics import Metric, Pattern, Unreadable, matched_number
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.trial.transcript import Excerpt
from hpctune.spec.value_doubts import value_doubts

_SBATCH_HELP = """
  -N, --nodes=N
  -H, --hold
  -k, --no-kill[=off]
      --nice[=value]
      --wrap[=command string]
"""
_SLURM_VARIABLES = (
    *("JOB_CPUS_PER_NODE", "JOB_NUM_NODES", "MEM_PER_NODE", "GPUS", "NTASKS", "NTASKS_PER_NODE"),
    *("STEP_ID", "STEP_NUM_TASKS", "RESTART_COUNT"),
)


def campaign(data: bytes) -> None:
    if not re.search(rb"""["']/|\.\./""", data):  # it reads the files that it names
        _saved(b"size = {{n}}\n", "deck.in")
        list(value_doubts(load_campaign(_saved(data))))


def expression(data: bytes) -> None:
    parsed = Expression(_argument(data))
    columns = {name: column_of([2, 0.5, "a b", ("-g",)]) for name in parsed.names}
    for part in (parsed, *parsed.conjuncts()):
        part.holds(columns)


def placeholders(data: bytes) -> None:
    deck = Template.from_bytes(data)
    if not deck.needed.intersection(name for name, _ in deck.formatted_slots):
        filled = deck.fill_bytes({name: f"{{{name}}}" for name in deck.needed})
        assert filled.translate(None, b"{}") == data.translate(None, b"{}")
    for number in (-4, 1e-300, True, "1e999"):
        with suppress(HpctuneError):
            deck.fill_bytes(dict.fromkeys(deck.names, number))
    for shell in (True, False):
        with suppress(HpctuneError):
            command = parse_command(_argument(data), shell)
            for value in (4, ("-O3", "-g"), "a 'b'\n$(c)"):
                command.arguments(dict.fromkeys(command.names, value))


def listing(data: bytes) -> None:
    declared = {
        "tile": LinearRange(1, 64, 1),
        "w": LinearRange(0, 2, 0.25),
        "flags": Choices([("-g",), "4"]),
    }
    read_listing(_saved(data), declared, ["mode"])


def importing(data: bytes) -> None:
    """What is imported must come back from its export."""
    first = _imported(data)
    exported = io.StringIO()
    write_observations_csv(first.observations(), first.plan.summary.knobs, exported)
    if any(observation.metrics for observation in first.observations()):
        try:
            second = _imported(exported.getvalue().encode())
        except HpctuneError as error:
            raise AssertionError(error) from None
        knobs = [[o.knobs for o in history.observations()] for history in (first, second)]
        assert knobs[0] == knobs[1]


def converting(data: bytes) -> None:
    convert(_saved(data), ["solver"], None, None, {})


def journal(data: bytes) -> None:
    _saved(data, "host.jsonl")
    check_journal(Path())
    history = History(read_journal(Path(), {})[0])
    history.points()


def metric(data: bytes) -> None:
    """The first line is a regex, and all of it is output."""
    for regex in (r"\S+", r"([0-9.]+)", r"= *(\S+)?$"):
        for reduce in ("first", "mean", "median", "sum"):
            with suppress(Unreadable):
                Metric(regex=regex, reduce=reduce).read(data)
    parts = (r"(\d+)", r"([\d.]{1,9})s", r"m(.+)", r"([\d:,]{1,20}) ")
    for regex, decimal in product(parts, (None, ".", ",")):
        for match in islice(Pattern(regex=regex).matches(data), 20):
            with suppress(Unreadable):
                assert math.isfinite(matched_number(match, decimal, is_count=decimal is None))
    regex = _argument(data.partition(b"\n")[0])
    compiled, text = Pattern(regex=regex).compile(), b"a$ 1\n]$\n"
    assert compiled.findall(text) == re.findall(regex.encode(), text, re.MULTILINE)


def failure(data: bytes) -> None:
    """The halves are a trial's stdout and stderr."""
    error = program_error([data[: len(data) // 2], data[len(data) // 2 :]])
    assert len(error) < 12_000 and "\n" not in headline(error)
    assert Excerpt.of(data * 9).text() or not undecorated(data)
    Excerpt(packed=data, gap_at=len(data) % 7, left_out=1).text()


def plugin_table(data: bytes) -> None:
    with suppress(Fault):
        table = read_table(_saved(data))
        write_table(Path("again"), table)
        assert list(read_table(Path("again")).values()) == list(table.values())
        for name in table:
            finite_numbers(table, name)


def slurm_variables(data: bytes) -> None:
    lines = zip(_SLURM_VARIABLES, _argument(data).split("\n"), strict=False)
    variables = {"SLURM_JOB_ID": "1"} | {f"SLURM_{name}": value for name, value in lines}
    with patch.object(os, "environ", variables):
        allocation.current_allocation()
        allocation.allocated_size()
        allocation.step_tasks()


def sbatch_arguments(data: bytes) -> None:
    words = _argument(data).replace("/", "").split(" ")  # it looks into the files that they name
    with patch.object(sbatch_line, "ask", lambda *_: _SBATCH_HELP):
        line = sbatch_line.parse_sbatch_line(words)
    assert words[len(words) - len(line.arguments) :] == line.arguments


TARGETS: dict[str, Callable[[bytes], None]] = {
    target.__name__: target
    for target in (
        *(campaign, expression, placeholders, listing, importing, converting, journal, metric),
        *(failure, plugin_table, slurm_variables, sbatch_arguments),
    )
}


def _saved(data: bytes, name: str = "input") -> Path:
    Path(name).write_bytes(data)
    return Path(name)


def _argument(data: bytes) -> str:
    return data.replace(b"\0", b"").decode(errors="replace")


def _imported(data: bytes) -> History:
    """With all of the import but the writing, which would take most of the time."""
    store = Store(Path("kb.h5"))
    with (
        patch.multiple(Store, __enter__=lambda _: store, publish=lambda _: None),
        patch.object(Store, "append", lambda _, record: store.history.records.append(record)),
    ):
        import_file(ImportRequest(_saved(data), Path("kb.h5")))
    store.history.points()
    return store.history
