"""A seed of fuzz/python that is refused would leave the fuzzer at the door."""

import runpy

from hpctune.errors import HpctuneError

from support import ROOT

FUZZ = ROOT / "fuzz/python"


def test_each_target_takes_its_seeds(tmp_path, monkeypatch):
    targets, refused = runpy.run_path(FUZZ / "targets.py")["TARGETS"], {}
    seeds = sorted(FUZZ.glob("seeds/*/*"))
    assert {seed.parent.name for seed in seeds} == set(targets)
    monkeypatch.chdir(tmp_path)
    for seed in seeds:
        try:
            targets[seed.parent.name](seed.read_bytes())
        except HpctuneError as error:
            refused[seed] = error
    assert refused == {}
