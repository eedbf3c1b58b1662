"""The report, as Chromium shows it."""

import json
import os
import random
import shutil
import subprocess

import pytest

from hpctune import HpctuneError, KnowledgeBase, tune
from hpctune.knowledge.history import load_history
from hpctune.knowledge.storage.store import Store
from hpctune.report.blocks import Code
from hpctune.report.failures import failures
from hpctune.report.page import Page

from knowledge.builders import observation
from support import ROOT, bowl
from threads.tools import Builder, tuned

MARKUP = "</text></svg><img src=x onerror=alert(1)>&amp;$\\frac{$"
# `block` decides the cost, `order` adds a little, and `idle` nothing. A small block is inexact.
SOLVER = r"""
command = '''
[ {block} != 6 ] || { echo "out of memory at $RANDOM" >&2; exit 1; }
[ {block}{order} != 52 ] || { echo "diverged" >&2; exit 1; }
echo cost $(( {n} * (10 * {block} + {order}) )) error $(( 60 / {block} )) {idle}
'''
shell = true
baseline = { block = 5, order = 1, idle = "a" }
inputs = [{ n = 1 }, { n = 100 }]
[knobs]
idle = ["a", "b"]
order = [1, 2]
block = { min = 1, max = 6 }
[metrics]
cost = 'cost (\S+)'
error = 'error (\S+)'
[goal]
minimize = "cost"
subject_to = ["error <= 20"]
"""


def sections(page):
    return [section.get_attribute("id") for section in page.locator("section").all()]


def rows(page, section):
    return [row.split("\t") for row in page.locator(f"#{section} tbody tr").all_inner_texts()]


def report_of(kb, folder, **options):
    return KnowledgeBase(kb).report(folder / "report.html", **options)


def test_a_campaigns_answer_and_its_evidence(project, opened):
    project.explore(SOLVER)
    printed = project.json("report", "app.h5", "--input", "n=90")
    page = opened(project.folder / printed["report"])
    assert sections(page) == [
        *("answer", "progress", "knobs", "trade-offs", "predictions", "inputs", "failures")
    ]
    assert printed["best"] | {"outside": []} == project.best("--input", "n=90")
    answer = page.inner_text("#answer")
    assert "order=1 block=3" in answer and "For n=100" in answer
    assert f"{51 / 31:.2f}x" in page.inner_text("#answer dl")
    assert page.inner_text("#job-script") == printed["job_script"]
    assert page.locator("#job-script").bounding_box()["y"] < 800

    assert "cost depends most on block" in page.inner_text("#knobs")
    assert "constraint" in page.locator("#trade-offs svg text").all_text_contents()
    assert [(row[0], row[2]) for row in rows(page, "inputs")] == [("n=1", "31"), ("n=100", "3,100")]
    failures = page.inner_text("#failures")
    assert page.locator("#failures h3").count() == 2
    assert failures.index("All have block=6.") < failures.index("out of memory")
    assert failures.index("All have order=2 block=5.") < failures.index("diverged")

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 670, "height": 1000})  # A4 within its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 670
    assert not page.is_visible("nav")
    breaks = "p => [getComputedStyle(p).breakInside, getComputedStyle(p).breakAfter]"
    assert page.eval_on_selector("#knobs p", breaks) == ["avoid", "avoid"]


def test_values_and_logs_stay_text(project, opened):
    values = json.dumps([MARKUP, "<b>", "日本語"])
    project.explore(
        f"""
        command = ["sh", "-c", 'printf "$0\\377\\033" >&2; [ "$0" != "<b>" ]', "{{word}}"]
        baseline = {{ word = "日本語" }}
        inputs = [{{ deck = "<i>deck</i>" }}]
        [knobs]
        word = {values}
        [goal]
        minimize = "word == '日本語'"
        """
    )
    page = opened(report_of(project.kb, project.folder))
    assert rows(page, "answer")[0] == ["word", MARKUP, "日本語"]
    assert "<i>deck</i>" in page.inner_text("#answer")
    assert page.inner_text("#failures pre").startswith("<b>\N{REPLACEMENT CHARACTER}")
    assert any(MARKUP[:15] in text for text in page.locator("#knobs text").all_text_contents())
    assert not page.locator("b, i").count()


def test_a_campaign_without_a_success_shows_why(project, opened):
    project.explore(bowl("echo no licence >&2; exit 3;"), status=1)
    page = opened(report_of(project.kb, project.folder))
    assert sections(page) == ["answer", "failures"]
    assert "no trial has succeeded" in page.inner_text("#answer")
    assert "stopped by an error" in page.inner_text("#answer")
    assert page.inner_text("#failures pre").endswith("no licence")


def test_a_loss_and_an_input_without_a_success_are_explained(project, opened):
    def solve(x, n):
        return {"time": x / n}

    keys = {"kb": project.kb, "knobs": {"x": [1, 2]}, "baseline": {"x": 1}}
    keys |= {"inputs": [{"n": 1}, {"n": 0}], "goal": {"subject_to": ["time > 1"]}}
    page = opened(tune(solve, **keys).report(project.folder / "a.html"))
    gain, _, payback = page.locator("#answer dd").all_inner_texts()
    assert gain.startswith("0.500x") and gain.endswith("the baseline misses a constraint")
    assert payback.startswith("never")
    assert rows(page, "inputs")[1] == ["n=0", "", "", "", "", "no trial has succeeded"]

    with pytest.raises(HpctuneError):
        tune(lambda x, n: x / 0, **keys)
    assert "winner of its earlier revision" in Page(project.kb).html()


def test_imported_noise_makes_no_claims(project, opened):
    noise = random.Random(0)
    lines = (f"{a},{b},{noise.random()},{a}" for a in range(4) for b in range(4))
    project.write("\n".join(["a,b,metric:time,metric:energy", *lines]), "runs.csv")
    project("import", "runs.csv", "--kb", "app.h5")
    page = opened(report_of(project.kb, project.folder))
    assert page.locator("#answer dd strong").all_inner_texts() == ["unknown", "0", "unknown"]
    assert "0 trials" not in page.inner_text("#answer")
    assert "inputs" not in sections(page) and not page.locator("#progress svg").count()
    assert "depends most" not in page.inner_text("#knobs")
    assert "line" not in page.inner_text("#trade-offs figcaption")


def test_colours_and_binary_output_tell_no_causes_apart():
    logs = ["\x1b[01;31m\x1b[Kerror\x1b[m", "error", "\ufffda\ufffd", "\ufffdb\ufffd"]
    failed = [observation({}, {}, status="failed", reason="r", log=log) for log in logs[::-1]]
    shown = [block.text for block in failures(failed) if isinstance(block, Code)]
    assert shown == [logs[2], "error"]


def test_many_trials_and_wild_values_make_a_small_page(project, opened):
    project.explore(bowl())
    first = load_history(project.kb).observations()[0]
    same = {"revision": first.revision, "node_type": first.node_type}
    with Store(project.kb) as store:
        for cost in (1e308, -1e308, 1e-300, *range(5000)):
            store.append(observation({"a": 1, "b": 1}, first.metrics | {"cost": cost}, **same))
    file = report_of(project.kb, project.folder)
    assert opened(file).locator("#progress image").count()
    assert file.stat().st_size < 300_000


@pytest.mark.parametrize(
    ("kb", "expected"),
    [
        ("format1/app.h5", {"answer", "progress"}),
        ("format1/checked.h5", {"answer", "verdicts"}),
        ("format2/app.h5", {"answer", "predictions"}),
        ("format2/steps.h5", {"answer", "progress"}),
        ("format2/experts.h5", {"answer", "experts"}),
    ],
)
def test_each_kind_of_stored_knowledge(kb, expected, opened, tmp_path):
    page = opened(report_of(ROOT / "tests/knowledge" / kb, tmp_path))
    assert expected <= set(sections(page))


def test_a_real_trace_beside_verdicts(opened, tmp_path):
    folder = ROOT / "tests/knowledge/format1"
    shutil.copy(ROOT / "campaigns/stencil.c", tmp_path)
    program = Builder(tmp_path)(tmp_path / "stencil.c", "gcc", "-lm")
    variables = tuned(OMP_NUM_THREADS=2, HPCTUNE_TRACE=tmp_path / "trace")
    subprocess.run(
        [program, "--size", "16", "--sweeps", "2"], env=os.environ | variables, check=True
    )
    page = opened(report_of(folder / "checked.h5", tmp_path, trace=tmp_path / "trace"))
    assert any("stencil" in text for text in page.locator("#trace text").all_text_contents())
    assert "no recorded end" not in page.inner_text("#trace figcaption")
    verdicts = json.loads((folder / "verdicts.json").read_text())
    assert {row[0]: row[2] == "permitted" for row in rows(page, "verdicts")} == {
        verdict["region"]: verdict["permitted"] for verdict in verdicts
    }
