"""What `hpctune init` offers."""

import os
import shutil

import pytest
from click.testing import CliRunner

from hpctune.bundled import files
from hpctune.bundled.examples import examples
from hpctune.cli import hpctune
from hpctune.errors import BadInput

from support import ROOT


def init(*words):
    return CliRunner().invoke(hpctune, ["init", *map(str, words)], catch_exceptions=False)


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_each_example_is_listed_with_a_sentence():
    listing = init("--list").stdout
    rows = dict(line.split(maxsplit=1) for line in listing.splitlines())
    campaigns = ROOT / "campaigns"
    names = {path.relative_to(campaigns).parts[0] for path in campaigns.rglob("*.toml")}
    assert rows.keys() == {name.removesuffix(".toml") for name in names} | {"heat", "jobscripts"}
    assert rows["stencil"] == "An OpenMP solver with a build step."
    assert all(summary.endswith(".") for summary in rows.values())
    bare = init()
    assert bare.exit_code == 2 and listing in bare.stderr


def test_an_example_lands_in_this_folder_or_a_new_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert init("--example", "stencil").stdout == "stencil.c\nstencil.toml\n"
    assert (tmp_path / "stencil.c").read_bytes() == (ROOT / "campaigns/stencil.c").read_bytes()
    init("--example", "hpl", "-o", "a/b")
    assert names_in(tmp_path / "a") == ["b/hpccinf.in", "b/hpl.toml"]


def test_the_job_scripts_come_with_the_campaigns_that_they_name(tmp_path):
    init("--example", "jobscripts", "-o", tmp_path)
    written = names_in(tmp_path)
    assert {"campaigns/stencil.c", "campaigns/hpl/hpl.toml", "campaigns/threads.c"} < set(written)
    assert "campaigns/xz.toml" not in written
    assert os.access(tmp_path / "jobscripts/openmp.sh", os.X_OK)
    assert not (tmp_path / "campaigns/stencil.c").stat().st_mode & 0o111


@pytest.mark.parametrize("make", [lambda path: path.touch(), lambda path: path.symlink_to("gone")])
def test_nothing_is_written_if_a_file_is_in_the_way(tmp_path, make):
    make(tmp_path / "stencil.toml")
    with pytest.raises(BadInput, match=r"stencil\.toml already exists"):
        init("--example", "stencil", "-o", tmp_path)
    with pytest.raises(BadInput, match="cannot be a folder"):
        init("--example", "stencil", "-o", tmp_path / "stencil.toml")
    assert [path.name for path in tmp_path.iterdir()] == ["stencil.toml"]


def test_init_does_one_thing_at_a_time(tmp_path):
    done = init("-o", tmp_path / "new", "--example", "xz", "--", "./solver")
    assert done.exit_code == 2 and "only one of" in done.stderr
    assert not names_in(tmp_path)


def test_new_files_are_offered_and_leftovers_are_not(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "campaigns", tmp_path / "campaigns")
    monkeypatch.setattr(files, "ROOT", tmp_path)
    before = examples().keys()
    for name in (
        *("melt/melt.toml", "melt/decks/in.melt", "sort.toml", "sort.input.txt"),
        *("melt/melt.h5", "melt/melt.h5.journal/n1.jsonl", "app.h5", "slurm-7.out"),
    ):
        (tmp_path / "campaigns" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "campaigns" / name).write_text("# Melts 1.5 kg\n# of ice. Slowly.\n")
    found = examples()
    assert found.keys() - before == {"melt", "sort"}
    assert found["melt"].summary == "Melts 1.5 kg of ice."
    for name in ("melt", "sort"):
        found[name].write(tmp_path / "mine")
    assert names_in(tmp_path / "mine") == [
        *("decks/in.melt", "melt.toml", "sort.input.txt", "sort.toml")
    ]
