"""The report's scaling section, and the labels of axes."""

import numpy as np
import pytest
from report.test_page import rows, sections

from hpctune.errors import BadInput
from hpctune.report import charts
from hpctune.report.blocks import distinctly_shortened
from hpctune.report.page import Page

from interop.conftest import User

TIMES = {1: 8000, 2: 4100, 4: 2200, 12: 900, 24: 620}


@pytest.fixture
def sweep(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    user = User(project.folder)
    user.imports("nodes,metric:time\n" + "".join(f"{n},{t}\n" for n, t in TIMES.items()))
    return user


def test_a_sweep_leads_with_its_size_and_has_its_figure_as_a_file(project, sweep, opened):
    printed = sweep.json("report", "app.h5")
    page = opened(project.folder / printed["report"])
    assert sections(page) == ["answer", "scaling", "failures"]
    assert page.inner_text(".lead").startswith("Ask for 12 nodes") and "never" not in page.content()
    assert page.inner_text("#sbatch-lines").startswith("#SBATCH --nodes=12")
    assert page.locator("#sbatch-lines").bounding_box()["y"] < 800
    table = rows(page, "scaling")
    assert [row[0] for row in table if row[-1] != "predicted"] == list(map(str, TIMES))
    assert table[3][3:6] == ["8.89", "74%", "3"]
    assert printed["figure"] == "app-scaling.svg"
    assert b"<svg" in (project.folder / printed["figure"]).read_bytes()


def test_another_question_and_true_axes(project, sweep):
    page = Page(project.kb, size_goal={"deadline": 7200})
    assert page.fields()["advice"]["nodes"] == 2
    with charts.drawing():
        speedup, _, cost = page._scaling.figure()
    ideal, measured = speedup.lines[0], cost.containers[0].lines[0]
    assert np.array_equal(*ideal.get_data()) and speedup.get_xscale() == speedup.get_yscale()
    assert list(measured.get_xdata()) == list(TIMES) and cost.get_ylim()[0] == 0
    assert list(measured.get_ydata()) == pytest.approx([n * t / 3600 for n, t in TIMES.items()])
    page.write_figure(project.folder / "figure.pdf")
    assert (project.folder / "figure.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(BadInput, match="must end in"):
        page.write_figure(project.kb)


def test_one_size_has_no_section_unless_asked(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    User(project.folder).imports("nodes,metric:time\n4,100\n")
    assert not Page(project.kb).has_figure
    with pytest.raises(BadInput, match="only one size was measured"):
        Page(project.kb, size_goal={"efficiency": 0.5})


@pytest.mark.parametrize("name", ["time", "max_rss"])
@pytest.mark.parametrize(
    "values", [(1.00001, 1.00002), (5000.1, 5000.4), (2**30, 2**30 + 9), (3, 3), (1e-9, 1e9)]
)
def test_an_axis_never_repeats_a_label(name, values):
    with charts.drawing():
        (axes,) = charts.panels(1)
        axes.plot(values)
        charts.measure(axes.yaxis, name, np.array(values, dtype=float))
        labels = [label.get_text() for label in axes.get_yticklabels()]
    assert len(set(labels)) == len(labels) > 1


def test_long_values_that_begin_alike_are_told_apart():
    flags = [f"-O3 -march=native -funroll-loops {last}" for last in ("-flto", "-fPIC", "-g")]
    labels = distinctly_shortened([*flags, "a", "a"], 20)
    assert len(set(labels)) == 5 and labels[0].endswith("-flto") and max(map(len, labels)) <= 20
