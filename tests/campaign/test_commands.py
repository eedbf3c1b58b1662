import shlex
import shutil
import subprocess

import pytest

from support import NASTY, ROOT, require


def test_check_shows_the_space_the_runs_and_a_command(project):
    project.write("""
        command = "touch ran {a} {flags}"
        restrictions = ["a <= 40"]
        baseline = { a = 7, flags = "-O3 -g" }
        [knobs]
        a = { min = 1, max = 1000 }
        flags = [[], ["-O3", "-g"]]
        [search]
        repeats = 2
    """)
    report = project.json("campaign", "check", "app.toml")
    assert (report["configurations"], report["runs"]) == (80, 100)
    assert report["sample"]["command"] == "touch ran 7 -O3 -g"
    text = project("campaign", "check", "app.toml").stdout
    assert "80 configurations" in text
    assert "touch ran 7 -O3 -g" in text
    assert [path.name for path in project.folder.iterdir()] == ["app.toml"]


def test_check_points_out_likely_mistakes(project):
    project.write("", "solve.sh")
    project.write("""
        command = "sh solve.sh"
        [knobs]
        lonely = [1]
        [env]
        DATA = "$HOME/data"
        [trial]
        copy = ["app.toml"]
    """)
    warnings = project("campaign", "check", "app.toml").stderr
    for part in ("no placeholder uses lonely", "env.DATA is set as written", "has no solve.sh"):
        assert part in warnings


@pytest.mark.parametrize(
    ("words", "knobs", "sample"),
    [
        (["echo", "plain"], ["threads"], "echo plain"),
        (["echo", "--size={size}", "{tile}", "a b"], ["size", "tile"], "echo --size=1 1 'a b'"),
        (["seq {n} | wc -l"], ["n"], "seq 1 | wc -l"),
        (["echo", "|", NASTY.replace("{a}", "")], ["threads"], None),
    ],
)
def test_init_writes_a_campaign_that_runs(project, words, knobs, sample):
    assert project("init", "--", *words).stdout == "campaign.toml\n"
    shown = project.json("campaign", "check", "campaign.toml")["sample"]["command"]
    assert shown == (sample or shlex.join(words))
    status = project.json("campaign", "run", "campaign.toml")
    assert list(status["results"][0]["best"]["knobs"]) == knobs
    assert "already exists" in project("init", "--", "true", status=2).stderr


def test_init_names_the_campaign_after_its_file(project):
    project("init", "-o", "w.toml", "--", "echo", "{x}")
    assert 'name = "w"' in project.lines("w.toml")


def test_submit_without_slurm(project):
    project.write('command = "/bin/true"\n[knobs]\nx = [1]')
    result = project("campaign", "submit", "app.toml", status=1, env={"PATH": "/nowhere"})
    assert "campaign run" in result.stderr


def test_the_stencil_example_is_tuned_and_stays_accurate(project, passive_threads):
    project("campaign", "run", ROOT / "campaigns/stencil.toml", "--kb", "app.h5")
    baseline = project.observations()[0]["metrics"]["error"]
    command = ["{build_dir}/stencil", "--size", "{n}", "--sweeps", "{sweeps}", "--omega", "{omega}"]
    output = project("run", "--kb", "app.h5", "--strict", "--input", "n=256", "--", *command).stdout
    assert (
        float(output.split("=")[1]) == project.best()["metrics"]["error"]["mean"] <= 1.01 * baseline
    )
    assert max(o["metrics"].get("error", 0) for o in project.observations()) > 10 * baseline


def test_the_compressor_example_keeps_its_size_limit(project):
    require(shutil.which("xz"), "xz is not installed")
    project.write(
        (ROOT / "campaigns/xz.toml").read_text().replace("budget = 25", "budget = 8\nrepeats = 1")
    )
    project.explore()
    options = "--lzma2=preset={preset},mf={finder},nice={nice}"
    tuned = project(
        "run", "--kb", "app.h5", "--", "xz", "-c", options, "/bin/bash", text=False
    ).stdout
    default = subprocess.run(["xz", "-c", "/bin/bash"], capture_output=True, check=True).stdout
    assert len(tuned) == project.best()["metrics"]["bytes"]["mean"] <= 1.05 * len(default)


def test_shell_syntax_without_a_shell_is_pointed_out(project):
    project.write("command = \"echo 'a|b' {a}>out\"\n[knobs]\na = [1]")
    assert "'>' has no special meaning" in project("campaign", "check", "app.toml").stderr


def test_submit_refuses_a_bad_knowledge_base_before_queueing(project):
    project.write('command = "true {x}"\n[knobs]\nx = [1]')
    project.kb.write_text("my notes")
    assert "no knowledge base" in project("campaign", "submit", "app.toml", status=2).stderr
