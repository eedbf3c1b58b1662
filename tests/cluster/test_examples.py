"""The job scripts and the HPL example, as they are."""

import shutil

import pytest

from support import ROOT, require

# An existing script, with only its deck made a template.
PRODUCTION = """
    #!/bin/sh
    rm -f hpccoutf.txt
    hpctune render campaigns/hpl/hpccinf.in > hpccinf.txt
    srun hpcc
    grep -E '^HPL_(NB|nprow|npcol)=' hpccoutf.txt
"""


@pytest.fixture
def user(user):
    for name in ("campaigns", "jobscripts"):
        shutil.copytree(ROOT / name, user.folder / name)
    return user


def output_of(user, *arguments):
    user.shell("sbatch", "--wait", "--output=job.out", "--open-mode=truncate", *arguments)
    return user.lines("job.out")


def test_hpl_from_the_campaign_to_production(user, monkeypatch):
    require(shutil.which("hpcc"), "hpcc is not installed")
    # The test nodes share two CPUs, where ranks that spin would crawl.
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")
    user.edit("n = 1000 ", "n = 200 ", "campaigns/hpl/hpl.toml")
    user.edit("[trial]", "[search]\nrepeats = 1\n[trial]", "campaigns/hpl/hpl.toml")
    user.edit("n=1000", "n=200", "jobscripts/mpi-deck.sh")
    job = user("campaign", "submit", "campaigns/hpl/hpl.toml", "--", "-N2", "-ojob.out").stdout
    assert user.cluster.wait_for(job.strip()) == "COMPLETED", user.lines("job.out")
    user.kb = user.folder / "hpl.h5"
    assert [o["status"] for o in user.observations()] == ["ok"] * 9

    user.make_read_only()
    user.enable_plugin()
    winner = "HPL_NB={nb} HPL_nprow={p} HPL_npcol={q}".format(**user.best()["knobs"]).split()
    sizes = user("best", "hpl.h5", "--sbatch").stdout.split()
    plugin = ["--hpctune=hpl.h5", "--hpctune-all-knobs", "--hpctune-input=n=200"]
    assert user.job(PRODUCTION, *sizes, *plugin)[0] == winner

    (user.cluster.folder / "plugstack.conf").write_text("")
    wrapper = ["hpctune", "sbatch", "--kb=hpl.h5", "--all-knobs", "--input=n=200", "--"]
    assert user.job(PRODUCTION, *sizes, via=wrapper)[0] == winner
    assert set(winner) < set(output_of(user, *sizes, "jobscripts/mpi-deck.sh"))


def test_the_stencils_scripts(user):
    user.edit("budget = ", "repeats = 1\nbudget = 3 # ", "campaigns/stencil.toml")
    output_of(user, "jobscripts/campaign.sh")
    user.kb = user.folder / "stencil.h5"
    assert {o["host"] for o in user.observations()} == {"n1", "n2"}
    applied, *results = output_of(user, "jobscripts/openmp.sh")
    assert ("hpctune: applied" in applied, "error" in results[-1]) == (True, True)
    user.shell("sbatch", "--wait", "--output=task-%a.out", "jobscripts/array.sh")
    assert ["applied" in user.lines(f"task-{n}.out")[0] for n in range(3)] == [True] * 3
