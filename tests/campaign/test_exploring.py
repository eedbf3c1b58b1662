import os
import pty
import re
import subprocess

from support import HPCTUNE, bowl, wait_until

WITH_BASELINE = bowl().replace("shell = true", "shell = true\nbaseline = { a = 1, b = 1 }")


def test_the_baseline_first_then_the_whole_space_once(project):
    result = project.explore(WITH_BASELINE)
    assert project.lines()[0] == "1 1"
    assert sorted(project.lines()) == [f"{a} {b}" for a in (1, 2, 3, 4) for b in (1, 2, 3)]
    assert ["{a} {b}".format(**o["knobs"]) for o in project.observations()] == project.lines()
    best = project.best()
    assert (best["knobs"], best["measured"], best["relaxed"]) == ({"a": 3, "b": 2}, True, [])
    assert "a=3 b=2" in result.stdout
    assert "may be noise" in result.stdout


def test_the_budget_holds_for_each_input_and_restrictions_see_the_input(project):
    project.explore(r"""
        command = "echo {x} {n}"
        restrictions = ["x <= n"]
        [knobs]
        x = { min = 1, max = 1000 }
        [[inputs]]
        n = 3
        [[inputs]]
        n = 100
        [goal]
        maximize = "x"
        [search]
        budget = 10
        repeats = 1
    """)
    tried = {
        n: [o["knobs"]["x"] for o in project.observations() if o["input"] == {"n": n}]
        for n in (3, 100)
    }
    assert sorted(tried[3]) == [1, 2, 3]
    assert len(set(tried[100])) == len(tried[100]) == 10 and 90 < max(tried[100]) <= 100
    assert project.best("--input", "n=4")["knobs"] == {"x": 3}
    assert "--input n=" in project("best", "app.h5", status=2).stderr
    assert "did you mean 'n'" in project("best", "app.h5", "--input", "N=3", status=2).stderr


def test_goal_options_replace_the_stored_goal(project):
    project.explore(
        bowl().replace('minimize = "cost"', 'minimize = "cost"\nsubject_to = ["a <= 2"]')
    )
    assert project.best()["knobs"] == {"a": 2, "b": 2}
    assert project.best("--minimize", "cost")["knobs"] == {"a": 3, "b": 2}
    relaxed = project.best("--subject-to", "b >= 3", "--subject-to", "cost < 1")
    assert (relaxed["knobs"], relaxed["relaxed"]) == ({"a": 3, "b": 3}, ["cost < 1"])
    assert "'cots'" in project("best", "app.h5", "--maximize", "cots", status=2).stderr


def test_repeats_measure_everything_that_often_before_confirming(project):
    project.explore(WITH_BASELINE.replace("repeats = 1", "repeats = 2"))
    calls = project.lines()
    assert sorted(calls[:12]) == sorted(calls[12:24]) == sorted(set(calls))
    assert calls[24:].count("3 2") == calls[24:].count("1 1") == 3


def test_a_lucky_first_measurement_does_not_win(project):
    result = project.explore(r"""
        command = '''
            echo {x} >> calls.log
            [ {x} = 9 -a $(grep -c 9 calls.log) = 1 ] && echo 0.1 || echo {x}
        '''
        shell = true
        baseline = { x = 8 }
        [knobs]
        x = { min = 4, max = 9 }
        [metrics]
        cost = '\S+'
        [goal]
        minimize = "cost"
    """)
    best = project.best()
    assert (best["knobs"], best["gain"]["fraction"], best["gain"]["within_noise"]) == (
        {"x": 4},
        0.5,
        False,
    )
    assert "0.500 times the baseline's (0.500 to 0.500)" in result.stdout
    measured = project.lines()
    project.explore()
    assert project.lines() == measured


def test_a_gain_within_the_noise_is_called_that(project):
    result = project.explore(r"""
        command = "echo >> {x}.log; echo $(( {x} + ($(wc -l < {x}.log) + {x}) % 2 * 30 ))"
        shell = true
        baseline = { x = 101 }
        [knobs]
        x = [90, 101]
        [metrics]
        cost = '\S+'
        [goal]
        minimize = "cost"
    """)
    assert "within the noise" in result.stdout
    assert project.best()["gain"]["within_noise"]


FAILING = r"""
    command = "echo {x} >> calls.log; cat licence"
    shell = true
    [knobs]
    x = { min = 1, max = 30 }
    [search]
    repeats = 1
"""


def test_when_the_first_trials_all_fail_it_stops_and_shows_why(project):
    result = project.explore(FAILING, status=1)
    assert "first 8 trials all failed" in result.stderr
    assert "cat: licence: No such file" in result.stderr
    assert len(project.lines()) == 8
    assert "no successful trial" in project("best", "app.h5", status=1).stderr

    project.write("", "licence")
    project.explore()
    assert len(project.json("export", "app.h5", "--what", "points")) == 30


def test_quick_failures_do_not_stop_a_slow_success(project):
    text = FAILING.replace(
        "cat licence", "[ {x} = 1 ] && until [ $(wc -l < calls.log) -ge 30 ]; do sleep 0.1; done"
    )
    project.explore("    baseline = { x = 1 }" + text, "--workers", "2")
    assert project.best()["knobs"] == {"x": 1}


def test_a_campaign_with_no_success_fails(project):
    result = project.explore(FAILING.replace("max = 30", "max = 2"), status=1)
    assert "no trial succeeded" in result.stderr


def test_a_goal_that_needs_a_failed_baseline_stops_at_once(project):
    goal = '    [goal]\n    subject_to = ["time < baseline.time"]'
    result = project.explore("    baseline = { x = 1 }" + FAILING + goal, status=1)
    assert "the baseline failed" in result.stderr
    assert project.lines() == ["1"]


def test_max_node_hours_stops_a_campaign_until_it_is_raised(project):
    project.explore(bowl("sleep 0.3;") + "max_node_hours = 0.0003")
    status = project.json("campaign", "status", "app.h5")
    assert status["state"] == "max_node_hours"
    assert 1 <= status["observations"] <= 3
    project.edit("0.0003", "1")
    project.explore()
    assert len(project.lines()) == 12


def test_status_and_export_see_a_running_campaign_and_a_second_is_refused(project):
    project.write(bowl("[ $(wc -l < calls.log) -le 5 ] || until [ -e go ]; do sleep 0.01; done;"))
    campaign = project.start("campaign", "run", "app.toml")
    wait_until(lambda: len(project.lines()) == 6)
    status = project.json("campaign", "status", "app.h5")
    assert (status["state"], status["observations"], status["results"][0]["planned"]) == (
        "running",
        5,
        12,
    )
    costs = [o["metrics"]["cost"] for o in project.observations()]
    assert status["results"][0]["best"]["metrics"]["cost"]["mean"] == min(costs)
    assert f"process {campaign.pid}" in project.explore(status=1).stderr
    project.write("", "go")
    assert campaign.wait(60) == 0
    assert project.json("campaign", "status", "app.h5")["state"] == "finished"


def test_a_job_log_gets_plain_lines(project):
    log = project.explore(bowl("sleep 0.1;")).stderr
    cost = r"0:00:\d\d left, about [\d.]+ node-hours in all"
    assert re.search(rf"^hpctune: \d+/12 trials, {cost}, best cost \d+ at a=", log, re.M)
    assert "\x1b" not in log


def test_a_terminal_gets_a_bar(project):
    project.write(bowl("sleep 0.1;"))
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LC_ALL": "C.UTF-8"}
    command = [HPCTUNE, "campaign", "run", "app.toml"]
    with subprocess.Popen(
        command, cwd=project.folder, env=env, stdout=subprocess.DEVNULL, stderr=theirs
    ):
        os.close(theirs)
        screen = subprocess.run(["cat"], stdin=ours, capture_output=True).stdout.decode()
    os.close(ours)
    assert re.search(r"━.*\d+/12 trials, 0:00:\d\d left, about .* in all, best cost", screen)
