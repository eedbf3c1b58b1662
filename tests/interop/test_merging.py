"""Importing a colleague's knowledge base."""

import shutil

import pytest
from msgspec.structs import replace

from hpctune.errors import BadInput
from hpctune.knowledge.history import load_history
from hpctune.knowledge.storage.store import Store

from support import ROOT

STORED = ROOT / "tests/knowledge"


@pytest.mark.parametrize(
    "name", ["format1/app", "format2/trials", "format2/launch", "format2/runs"]
)
def test_it_brings_its_winner_goal_and_sizes(user, name):
    theirs = shutil.copy(STORED / f"{name}.h5", "theirs.h5")
    report = user.json("import", theirs, "--kb", "app.h5")
    assert report["format"] == "hdf5" and report["added"]
    mine, other = (load_history(user.folder / kb).points().summary for kb in ("app.h5", theirs))
    for setting in ("goal", "sizing", "env", "baseline", "input_keys", "metrics"):
        assert getattr(mine, setting) == getattr(other, setting)
    job = [f"--input={field}={value}" for field, value in user.observations("input")[0][0].items()]
    assert user.best(*job)["knobs"] == user.json("best", theirs, *job)["knobs"]
    assert user.json("import", theirs, "--kb", "app.h5")["added"] == 0
    assert not (user.folder / "theirs.h5.journal").exists()


def test_it_adds_to_what_is_there_and_leaves_the_goal(user, caplog):
    user.imports("a,metric:speed\n1,5\n2,7\n", "--maximize", "speed")
    user.imports("a,metric:speed\n2,7\n3,9\n4,\n", kb="theirs.h5")
    report = user.json("import", "theirs.h5", "--kb", "app.h5")
    assert (report["statuses"], report["known"]) == ({"ok": 1, "failed": 1}, 1)
    assert user.best()["knobs"] == {"a": 3}
    assert "theirs.h5 has another goal, and app.h5 keeps its own" in caplog.text
    with pytest.raises(BadInput, match="into itself"):
        user("import", "app.h5", "--kb", "app.h5")


def test_node_types_are_not_averaged(user, caplog):
    user.imports("a,metric:time\n1,9\n", kb="theirs.h5")
    with Store(user.folder / "theirs.h5") as store:
        first = store.history.observations()[0]
        for kind, seconds in (("old", 5.0), ("old", 6.0), ("new", 1.0)):
            store.append(replace(first, **store.stamp(), node_type=kind, metrics={"time": seconds}))
    assert user.json("import", "theirs.h5", "--kb", "app.h5")["skipped"] == {
        "of another node type": 1
    }
    assert "took the node type old; --node-type chooses another: new" in caplog.text
    user("import", "theirs.h5", "--kb", "new.h5", "--node-type", "new")
    assert user.observations("metrics", kb="new.h5") == [({"time": 9},), ({"time": 1},)]
