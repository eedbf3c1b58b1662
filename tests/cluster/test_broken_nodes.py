import pytest

from cluster.jobs import TWO_NODES, check_complete, log, submit
from support import bowl


@pytest.mark.parametrize("broken", ["n1", "n2"])
def test_a_broken_node_does_not_take_the_budget(project, cluster, broken):
    text = bowl(f"[ $(hostname) != {broken} ] || exit 127; sleep 0.1;")
    text = text.replace("shell = true", "shell = true\nbaseline = { a = 1, b = 1 }")
    project.write(
        text.replace("[search]", 'subject_to = ["cost <= baseline.cost"]\n[search]') + TWO_NODES
    )
    assert cluster.wait_for(submit(project, cluster)) == "COMPLETED", log(project)
    check_complete(project, {"n1", "n2"} - {broken})
    assert f"{broken} gets no more trials" in log(project)
    assert 1 <= len(project.observations("--all")) - 12 <= 3


def test_configurations_that_fail_everywhere_are_not_blamed_on_a_node(project, cluster):
    text = bowl("[ {a} = 3 ] || exit 1;").replace(
        "shell = true", "shell = true\nbaseline = { a = 3, b = 1 }"
    )
    project.write(text + TWO_NODES)
    assert cluster.wait_for(submit(project, cluster)) == "COMPLETED", log(project)
    assert sorted(o["status"] for o in project.observations("--all")) == ["failed"] * 9 + ["ok"] * 3
    assert "no more trials" not in log(project)


SIX = r"""
shell = true
[knobs]
x = { min = 1, max = 6 }
[metrics]
v = 'v=(\S+)'
[goal]
minimize = "v"
"""


def explore_on_both(project, cluster, text, *options):
    salloc = [*cluster.launcher, "salloc", "--nodes=2", "--exclusive"]
    result = project.explore(text, "--all-nodes", *options, launcher=salloc)
    assert "n2 gets no more trials" in result.stderr
    assert {o["status"] for o in project.observations()} == {"ok"}


def test_a_node_that_breaks_during_confirmation_does_not_change_the_winner(project, cluster):
    breaks = "echo >> calls.log; sleep 0.1; [ $(hostname) = n1 -o $(wc -l < calls.log) -le 7 ]"
    explore_on_both(
        project, cluster, f'command = "{breaks} && echo v={{x}}"\nbaseline = {{ x = 6 }}' + SIX
    )
    assert project.best()["knobs"] == {"x": 1}


def test_a_node_that_cannot_build_is_found_out_despite_the_cache(project, cluster):
    text = 'build = "[ $(hostname) = n1 ] && echo v={x} > {build_dir}/o"\n'
    text += 'command = "sleep 0.7; cat {build_dir}/o"' + SIX + "[search]\nrepeats = 1"
    explore_on_both(project, cluster, text)
    assert len(project.observations()) == 6


def test_an_input_whose_first_trials_all_met_a_broken_node_is_not_skipped(project, cluster):
    text = 'command = "[ $(hostname) = n1 ] && sleep 0.3 && echo v={x} {n}"' + SIX
    text += "[[inputs]]\nn = 1\n[[inputs]]\nn = 2\n[search]\nrepeats = 1"
    explore_on_both(project, cluster, text.replace("max = 6", "max = 12"), "--workers=8")
    assert len(project.observations()) == 24
