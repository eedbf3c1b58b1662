import shutil
from pathlib import Path

import pytest

from support import bowl


def test_a_wider_range_or_a_larger_budget_keeps_what_was_measured(project):
    project.explore(bowl() + "budget = 5")
    first = project.observations()
    project.edit("budget = 5", "budget = 50")
    project.edit("min = 1, max = 4", "min = 0, max = 5")
    project.explore()
    assert project.observations()[:5] == first
    assert len(project.lines()) == len(set(project.lines())) == 18


def test_a_narrower_space_no_longer_offers_what_it_excludes(project):
    project.explore(bowl())
    project.edit("max = 4", "max = 2")
    project.edit("shell = true", 'shell = true\nrestrictions = ["b != 2"]')
    project.explore()
    assert project.best()["metrics"]["cost"]["mean"] == 2
    assert len(project.observations()) == len(project.lines()) == 12


PROGRAM = r"""
    command = "sh -c '{build_dir}/app; sh helper.sh; cat deck data/table; echo $E ONE'"
    build = "cc app.c -Iinc -DX={x} -o {build_dir}/app"
    [knobs]
    x = [1, 2]
    [env]
    E = "ONE"
    [trial]
    templates = { deck = "deck.in" }
    copy = ["data", "helper.sh"]
    [search]
    repeats = 1
"""


@pytest.mark.parametrize(
    ("name", "old", "new", "told"),
    [
        ("app.toml", "$E ONE", "$E TWO", "command"),
        ("app.toml", "cc app.c", "cc -O2 app.c", "build"),
        ("app.toml", 'E = "ONE"', 'E = "TWO"', "env"),
        ("app.c", "ONE", "TWO", "file app.c"),
        ("app.h", "ONE", "TWO", "file app.h"),
        ("inc/deep/other.h", "ONE", "TWO", "file inc/deep/other.h"),
        ("deck.in", "ONE", "TWO", "template deck"),
        ("data/table", "ONE", "TWO", "data"),
    ],
)
def test_observations_of_a_changed_program_are_set_aside(project, name, old, new, told):
    project.write('#include "app.h"\nint main(void) { return 0; } // ONE', "app.c")
    for other in ("app.h", "inc/deep/other.h", "deck.in", "data/table"):
        project.write("// ONE\n", other)
    project.write("true", "helper.sh")
    project.explore(PROGRAM)
    before, build = project.observations(), project.best("--minimize", "x")["build_dir"]

    project.edit(old, new, name)
    assert f"changed since the last run: {told}." in project.explore().stderr
    after = project.observations()
    assert len(after) == 2
    assert project.observations("--all") == before + after
    assert project.best("--minimize", "x")["runs"] == 1
    assert project.best("--minimize", "x")["build_dir"] != build

    project.edit(new, old, name)
    project.explore()
    assert project.observations() == before


def test_moving_the_folder_or_touching_a_file_changes_nothing(project):
    project.write("#!/bin/sh\necho $1 >> $2", "app", executable=True)
    project.explore('command = "./app {x} calls.log"\n[knobs]\nx = [1, 2]\n[search]\nrepeats = 1')
    project.folder = shutil.move(project.folder, project.folder.with_name("elsewhere"))
    (project.folder / "app").touch()
    project.explore()
    assert len(project.lines()) == 2


def test_editing_the_program_stops_a_running_campaign(project):
    project.write('#!/bin/sh\necho "# edited" >> "$0"', "app", executable=True)
    text = 'command = "./app {x}"\n[knobs]\nx = [1, 2]\n[search]\nrepeats = 1'
    assert "app changed while the campaign ran" in project.explore(text, status=1).stderr
    assert project.observations() == []
    project.explore("sources = []\n" + text)


def test_failures_are_tried_again_only_for_a_reason(project):
    project.explore("""
        command = "eval {script}"
        shell = true
        [knobs]
        script = ["true", "sleep 1", "test -e mended"]
        [trial]
        timeout = 0.5
        [search]
        prune = false
        repeats = 1
    """)

    def new_statuses(*arguments):
        known = len(project.observations())
        project.explore(None, *arguments)
        return [(o["knobs"]["script"], o["status"]) for o in project.observations()[known:]]

    project.write("", "mended")
    assert new_statuses() == []
    project.edit("0.5", "30")
    assert new_statuses() == [("sleep 1", "ok")]
    assert new_statuses("--retry-failed") == [("test -e mended", "ok")]


def test_each_node_type_is_measured_for_itself(project):
    project.explore(bowl(), env={"HPCTUNE_NODE_TYPE": "old"})
    project.explore(env={"HPCTUNE_NODE_TYPE": "new"})
    assert [o["node_type"] for o in project.observations()] == ["old"] * 12 + ["new"] * 12
    assert project.best("--node-type", "new")["node_type"] == "new"


def test_retry_failed_clears_the_record_of_a_configuration_that_had_worked(project):
    project.explore(r"""
        command = "echo >> {x}.log; [ {x} = 2 -o -e mended -o $(wc -l < {x}.log) = 1 ]"
        shell = true
        [knobs]
        x = [1, 2]
        [goal]
        minimize = "x"
    """)
    assert (project.best()["knobs"], len(project.lines("1.log"))) == ({"x": 2}, 3)
    project.write("", "mended")
    project.explore(None, "--retry-failed")
    assert project.best()["knobs"] == {"x": 1}


def test_after_more_exploration_the_gain_compares_fresh_runs_only(project):
    project.write("100", "speed")
    project.explore(r"""
        command = "echo $(( $(cat speed) - {x} ))"
        shell = true
        baseline = { x = 0 }
        [knobs]
        x = [0, 1]
        [metrics]
        cost = '\d+'
        [goal]
        minimize = "cost"
    """)
    (project.folder / "speed").touch()
    assert "speed" not in project("campaign", "check", "app.toml").stderr
    project.write("50", "speed")
    project.edit("1]", "1, 5]")
    assert "speed changed since the last run" in project.explore().stderr
    gain = project.best()["gain"]
    assert (gain["best"], gain["baseline"]) == (45, 50)


def test_jobs_keep_their_knowledge_while_a_changed_command_only_fails(project):
    project.explore(bowl())
    project.edit("echo cost", "ehco cost")
    assert (
        "sets the 12 earlier observations aside" in project("campaign", "check", "app.toml").stderr
    )
    project.explore(status=1)
    assert project.best()["knobs"] == {"a": 3, "b": 2}
    assert {o["status"] for o in project.observations()} == {"failed"}


COPIED = r"""
    build = "sh build.sh {x} {build_dir}"
    command = "sh {build_dir}/app.sh"
    sources = ["app.sh"]
    [knobs]
    x = [1]
    [metrics]
    cost = '\d+'
    [search]
    repeats = 1
"""


def test_a_build_of_edited_source_is_not_cached(project):
    project.write("echo 100", "app.sh")
    project.write('echo "echo 3" > app.sh; cp app.sh "$2"', "build.sh")
    assert "app.sh changed" in project.explore(COPIED, status=1).stderr
    project.write("echo 100", "app.sh")
    project.write('cp app.sh "$2"', "build.sh")
    project.explore()
    assert project.best()["metrics"]["cost"]["mean"] == 100


def test_a_purged_build_is_made_again_without_a_trial(project):
    project.write("echo 100", "app.sh")
    project.write('cp app.sh "$2"', "build.sh")
    project.explore(COPIED)
    Path(project.best()["build_dir"], "app.sh").unlink()
    assert project.best()["build_dir"] is None
    project.explore()
    assert project("run", "--kb", "app.h5", "--", "sh", "{build_dir}/app.sh").stdout == "100\n"
    assert len(project.observations()) == 1
