"""Each stated limit. Large files are sparse, so they cost neither time nor space."""

import gzip
import io
import os
from contextlib import closing
from pathlib import Path

import pytest

from hpctune.errors import BadInput
from hpctune.execution.processes.commands import KEPT_BYTES, Processes, size_of
from hpctune.interop.measurements import documents
from hpctune.interop.measurements.importing import ImportRequest, import_file
from hpctune.production import foreground
from hpctune.spec.campaign import load_campaign
from hpctune.spec.files.reading import read_stream
from hpctune.spec.files.table import Table
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.trial import metrics

CAMPAIGN = 'command = "echo"\n%s\n[knobs]\na = [1]\n'


@pytest.mark.parametrize(
    ("name", "key"),
    [("app.toml", ""), ("big", 'configurations = "big"'), ("big", 'trial.templates.x = "big"')],
)
def test_a_users_file(project, name, key):
    project.write("", "big")
    path = project.write(CAMPAIGN % key)
    os.truncate(project.folder / name, 64 * 2**20 + 1)
    with pytest.raises(BadInput, match=f"{name} is over the limit of 64 MiB"):
        load_campaign(path)


def test_a_stream_of_unknown_size():
    assert len(read_stream(io.BytesIO(bytes(2**21)), 2**21, "it")) == 2**21
    with Path("/dev/zero").open("rb") as endless, pytest.raises(BadInput, match="limit of 2 MiB"):
        read_stream(endless, 2**21, "it")


def test_an_imported_file(project, monkeypatch):
    os.truncate(path := project.write("", "big.csv"), 2**30 + 1)
    with pytest.raises(BadInput, match="over the limit of 1 GiB"):
        import_file(ImportRequest(path, project.kb))
    monkeypatch.setattr(documents, "MAX_IMPORT_BYTES", 2**20)
    path.write_bytes(gzip.compress(b"\n" * 2**21))
    with pytest.raises(BadInput, match="unpacked, the file is over the limit of 1 MiB"):
        import_file(ImportRequest(path, project.kb))
    assert list(project.folder.iterdir()) == [path]


def test_columns(project):
    names = [f"k{number}" for number in range(2001)]
    assert len(Table(",".join(names[1:])).header) == 2000
    with pytest.raises(BadInput, match="columns are over the limit of 2,000"):
        Table(",".join(names))
    knobs = ", ".join(f'"{name}": 1' for name in names)
    path = project.write(f'{{"b": [{{"knobs": {{{knobs}}}, "metrics": {{"t": 1}}}}]}}', "wide")
    with pytest.raises(BadInput, match="over the limit of 2,000"):
        import_file(ImportRequest(path, project.kb))


def test_a_cell():
    assert Table("a\n" + "x" * 131_072).lines == [2]
    with pytest.raises(BadInput, match=r"line 2: field larger than field limit \(131072\)"):
        Table("a\n" + "x" * 131_073)


def test_knobs(project):
    most = CAMPAIGN % "" + "".join(f"k{number} = [1, 2]\n" for number in range(199))
    assert len(load_campaign(project.write(most)).definition.knobs) == 200
    with pytest.raises(BadInput, match="201 are over the limit of 200"):
        load_campaign(project.write(most + "more = [1]"))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("b = { min = 0, max = 1e16 }", r"9e\+15 values at most"),
        ("b = { min = 1, max = 1e9, factor = 1.001 }", "10,000 values at most"),
        ("b = { min = 1, max = 1e9 }\n[search]\nbudget = 1000001", "1,000,000 configurations"),
    ],
)
def test_ranges_and_the_budget(project, more, message):
    with pytest.raises(BadInput, match=message):
        load_campaign(project.write(CAMPAIGN % "" + more))


def test_expressions():
    assert Expression("a" + " + a" * 100).names == Expression("a".ljust(10_000)).names == {"a"}
    with pytest.raises(BadInput, match="nest 100 operations at most"):
        Expression("a" + " + a" * 101)
    with pytest.raises(BadInput, match="10,000 characters at most"):
        Expression("a".ljust(10_001))


def test_matches(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_MATCHES", 3)
    total = metrics.Metric(regex=r"\d", reduce="sum")
    assert (total.read(b"1 2 3"), metrics.Metric(regex=r"\d").read(b"1 2 3 4")) == (6, 4)
    with pytest.raises(metrics.Unreadable, match="matches are over the limit of 3"):
        total.read(b"1 2 3 4")


def test_a_command_that_prints_without_end_is_ended_and_its_last_words_kept():
    script = "trap '' TERM; truncate -s 3G /dev/stdout; echo last; trap - TERM; exec sleep 600"
    with closing(Processes()) as processes:
        ended = processes.run(["sh", "-c", script], Path(), os.environ)
        assert str(ended).startswith("printed over the limit of 2 GiB")
        assert ended.exit_status and processes.log().endswith("last")
        assert size_of(processes.stdout) == KEPT_BYTES
        assert processes.run(["echo", "next"], Path(), os.environ).exit_status == 0
        assert processes.log() == "next"


def test_a_trial_past_a_limit_fails_and_the_campaign_goes_on(project):
    project.write("size,file\n9,out\n17G,out\n3G,/dev/stderr\n", "list.csv")
    project.explore(r"""
        command = "echo cost 1 > out; truncate -s {size} {file}"
        shell = true
        configurations = "list.csv"
        metrics.cost = { regex = 'cost (\d+)', file = "out" }
        search.repeats = 1
    """)
    found = {o["knobs"]["size"]: (o["status"], o["reason"]) for o in project.observations()}
    assert found[9] == ("ok", "")
    assert found["17G"] == ("invalid", "metric cost: out is over the limit of 16 GiB")
    assert found["3G"][0] == "failed" and "printed over the limit of 2 GiB" in found["3G"][1]


def test_production_output_passes_whole_though_its_copy_ends(monkeypatch, capfd):
    monkeypatch.setattr(foreground, "MAX_OUTPUT_BYTES", 1000)
    monkeypatch.setattr(foreground, "_PASSED_ON", ())  # the test run keeps its signal handlers
    with closing(Processes()) as processes:
        words, copies = ["head", "-c", "3M", "/dev/zero"], (processes.stdout, processes.stderr)
        assert (
            foreground.ForegroundProcess(copies, None).run(words, Path(), os.environ).exit_status
            == 0
        )
        assert 1000 < size_of(processes.stdout) < 2**21
    assert len(capfd.readouterr().out) == 3 * 2**20
