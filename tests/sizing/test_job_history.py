"""Importing sacct's output, and advising from it. tests/cluster/test_advice.py asks a real one."""

import pytest

from hpctune.errors import BadInput, HpctuneError
from hpctune.knowledge.history import load_history

MIB, GIB = 2**20, 2**30
# As Slurm 24.11 printed it, with fewer columns. Jobs 4 and 5 were ended by OverMemoryKill.
RECORDED = """\
JobID|JobName|Partition|State|Elapsed|NNodes|NTasks|AllocCPUS|ReqMem|MaxRSS|AveRSS
1|late|main|TIMEOUT|00:01:28|1||1|100M||
1.batch|batch||FAILED|00:01:28|1|1|1||11268K|11268K
1.extern|extern||COMPLETED|00:01:28|1|1|1||1764K|1764K
1.0|hold||CANCELLED|00:01:28|1|1|1||18640K|18640K
2|solver|main|COMPLETED|00:00:04|2||2|1000M||
2.batch|batch||COMPLETED|00:00:04|1|1|1||11412K|11412K
2.extern|extern||COMPLETED|00:00:04|2|2|2||1764K|1742K
2.0|hold||COMPLETED|00:00:04|2|4|2||59720K|59686K
3|a|b|main|COMPLETED|00:00:03|1||1|200M||
3.batch|batch||COMPLETED|00:00:03|1|1|1||92060K|92060K
4|oom|main|FAILED|00:00:02|1||1|100M||
4.batch|batch||FAILED|00:00:02|1|1|1||11300K|11300K
4.0|hold||CANCELLED by 0|00:00:01|1|1|1||273320K|273320K
5|oomb|main|FAILED|00:00:03|1||1|100M||
5.batch|batch||CANCELLED by 0|00:00:03|1|1|1||249868K|249868K
8|hidden|main|COMPLETED|00:00:01|1||1|400M||
8.batch|batch||COMPLETED|00:00:01|1|1|1||3600K|3600K
8.0|false||FAILED|00:00:00|1|1|1||1216K|1216K
10+0|het|main|COMPLETED|00:00:02|1||1|400M||
10+0.batch|batch||COMPLETED|00:00:02|1|1|1||14600K|14600K
6_1|arr|main|COMPLETED|00:00:05|1||2|800M||
6_1.batch|batch||COMPLETED|00:00:05|1|1|2||11208K|11208K
6_1.0|hold||COMPLETED|00:00:03|1|1|2||39232K|39232K
6_1.1|hold||COMPLETED|00:00:02|1|1|2||69864K|69864K
"""
HEADER = "JobID|JobName|State|Elapsed|NNodes|NTasks|AllocCPUS|ReqMem|MaxRSS\n"


def job(id, minutes, state="COMPLETED", nodes=2, tasks=8, each="1G", limit="8Gn"):
    shared = f"{state}|{minutes // 60:02}:{minutes % 60:02}:00|{nodes}"
    return f"{id}|md|{shared}||{tasks}|{limit}|\n{id}.0|gmx|{shared}|{tasks}|{tasks}||{each}\n"


USUAL = HEADER + "".join(job(id, 58 + id % 5) for id in range(20))


def jobs(user):
    return {o.input["job_name"]: o for o in load_history(user.folder / "app.h5").observations()}


def only_job(user, text):
    user.imports(text)
    (found,) = jobs(user).values()
    return found


def test_each_job_is_one_observation(user):
    outcome = user.imports(RECORDED)
    assert (outcome["format"], outcome["skipped"]) == ("sacct", {"heterogeneous": 1})
    found = jobs(user)
    assert found["solver"].knobs == {"nodes": 2, "tasks": 4, "cpus": 1, "gpus": 0}
    assert found["solver"].metrics == {
        "time": 4,
        "node_hours": pytest.approx(8 / 3600),
        "node_memory": (11412 + 2 * 59720) * 1024,
    }
    assert found["a|b"].metrics["node_memory"] == 92060 * 1024
    assert found["arr"].metrics["node_memory"] == (11208 + 69864) * 1024
    assert (found["late"].status, found["late"].at_least) == ("timeout", {"time": 88})
    assert found["oom"].at_least == {"node_memory": 273320 * 1024}
    assert found["oomb"].reason == "job 5 ran out of memory"
    assert found["hidden"].reason == "step 8.0 ended as FAILED"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "|\n"),  # sacct -p
        lambda text: "\ufeff$ sacct -P\r\n" + text.replace("\n", "\r\n") + "\r\n",
        lambda text: text.replace("|", ","),
        lambda text: text + text,
        lambda text: HEADER + "\n".join(reversed(text.splitlines()[1:])),
        lambda text: text.replace("|1G", "|1073741824"),  # --noconvert
        lambda text: text.replace("|1G", "|1024.00M").replace("8Gn", "2Gc"),
        lambda text: text.replace("Elapsed", "ElapsedRaw").replace("01:00:00", "3600"),
    ],
)
def test_however_it_was_saved(user, saved):
    found = only_job(user, saved(HEADER + job(7, 60)))
    assert found.knobs == {"nodes": 2, "tasks": 8, "cpus": 1, "gpus": 0}
    assert found.metrics == {"time": 3600, "node_hours": 2, "node_memory": 4 * GIB}


@pytest.mark.parametrize("limit", ["8Gn", "2Gc", "16G", "16384"])
def test_running_out_of_memory_is_a_lower_bound(user, limit):
    found = only_job(user, HEADER + job(1, 5, "OUT_OF_MEMORY", limit=limit))
    assert found.at_least == {"node_memory": 8 * GIB}


@pytest.mark.parametrize(
    ("steps", "size", "memory"),
    [
        # Rank 0 holds 10 GiB, and each other task 1.
        (["0|a|1:00:00|16|node=2,cpu=16|10G|mem=25G|mem=1G"], (16, 1), 17),
        # Pages that the tasks share would add up to more than the job had.
        (["0|a|1:00:00|16|node=2,cpu=16|9G||"], (16, 1), 32),
        (["0|a|1:00:00|4|node=2,cpu=16|1G||", "batch|b|1:00:00|1|node=1|1G||"], (4, 4), 3),
        (["0|orted|1:00:00|1|node=1,cpu=8|6G||", "batch|b|1:00:00|1|node=1|7G||"], (16, 1), 7),
        ([f"{n}|a|50:00|1|node=1,cpu=2|1G||" for n in range(8)], (8, 2), 4),  # side by side
        (["batch|b|1:00:00|1|node=1|5G||"], (2, 8), 5),
        (["0|a|0:01|16|node=2,cpu=16|0||", "batch|b|0:01|1|node=1|1M||"], (16, 1), 0),
    ],
)
def test_steps_give_the_tasks_and_the_fullest_node(user, steps, size, memory):
    text = "JobID|JobName|Elapsed|NTasks|AllocTRES|MaxRSS|TRESUsageInTot|TRESUsageInMin|State\n"
    text += "1|md|1:00:00||cpu=16,gres/gpu:a100=4,gres/gpu=4,mem=64G,node=2||||COMPLETED\n"
    found = only_job(user, text + "".join(f"1.{step}|COMPLETED\n" for step in steps))
    assert tuple(found.knobs.values()) == (2, *size, 2)
    assert found.metrics.get("node_memory", 0) == memory * GIB


@pytest.mark.parametrize(
    ("column", "cell"), [("NNodes", "1K"), ("NodeList", "a[1-1000,7],b[01-23]")]
)
def test_many_nodes_for_days(user, column, cell, caplog):
    found = only_job(user, f"JobID|State|Elapsed|{column}\n1|COMPLETED|2-01:00:00|{cell}")
    assert found.metrics == {"time": 49 * 3600, "node_hours": 49 * 1024}
    assert "no job's memory is known" in caplog.text
    assert user.advice()["sbatch"][0] == "--nodes=1024"


def test_jobs_are_told_apart_by_their_ids(user):
    waiting = "3_[1-9]|md|PENDING|00:00:00|1||1|1G|\n4|md|CANCELLED by 7|00:00:00|1||1|1G|\n"
    first = user.imports(HEADER + job(1, 60) + job(2, 30, "RUNNING") + waiting)
    assert (first["added"], first["skipped"]) == (1, {"unfinished": 2, "never started": 1})
    later = user.imports(HEADER + job(1, 60) + job(2, 60))
    assert (later["added"], later["known"]) == (1, 1)
    assert user.imports(HEADER + job(5, 60))["added"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n", "Elapsed is missing; write"),
        ("JobID|State|Elapsed\n1|COMPLETED|1:00", "no column tells the jobs' nodes"),
        ("JobID      State   Elapsed\n---- ---- ----\n", "without -P"),
        (HEADER, "sacct lists no job"),
        (HEADER + job(1, 5).splitlines()[1], "only steps"),
        (HEADER + job(1, 5)[:20], "line 2: it has 4 cells for 9 columns"),
        (HEADER + job(1, 5, each="1,5G"), "line 3: '1,5G' is not an amount"),
        (HEADER + job(1, 5, "ODD"), "unknown state 'ODD'"),
        (HEADER + job("x", 5), "line 2: 'x' is not the id"),
    ],
)
def test_what_cannot_be_read_is_named(user, text, message):
    user.is_refused(text, message)


def test_a_missing_header_is_named(user):
    user.is_refused(job(1, 5), "header with JobID and State is missing", "--format", "sacct")


def test_a_recurring_job_is_right_sized(user):
    user.imports(USUAL + job(30, 1, "FAILED") + job(31, 900, "CANCELLED by 7"))
    advice = user.advice()
    assert 62 * 60 < advice["time_needed"] < 70 * 60
    assert 4 * GIB < advice["memory_needed"] < 4.3 * GIB
    assert advice["sbatch"] == [
        *("--nodes=2", "--ntasks=8", "--ntasks-per-node=4", "--cpus-per-task=1"),
        *("--time=1:15:00", "--mem=4800M"),
    ]
    assert not advice["warnings"]
    assert "2 job(s) failed or were cancelled, and do not count" in advice["notes"]


def test_jobs_that_reached_a_limit_raise_the_advice(user):
    user.imports(USUAL + job(30, 90, "TIMEOUT") + job(31, 5, "OUT_OF_MEMORY"))
    advice = user.advice()
    assert advice["time_needed"] > 90 * 60 and advice["memory_needed"] > 8 * GIB


def test_a_limit_that_was_plainly_too_low_changes_nothing(user):
    user.imports(USUAL)
    before = user.advice()["sbatch"]
    user.imports(HEADER + job(30, 10, "TIMEOUT"))
    assert user.advice()["sbatch"] == before


def test_with_only_a_lower_bound_the_need_is_unknown(user):
    user.imports(HEADER + job(1, 60, "TIMEOUT"))
    advice = user.advice()
    assert advice["time_needed"] is None and "--time=2:10:00" in advice["sbatch"]
    assert any("which is a guess" in note for note in advice["notes"])


def test_a_brief_test_under_the_same_name_does_not_mislead(user):
    user.imports(HEADER + job(1, 60) + job(2, 61) + job(3, 59) + job(4, 1) + job(5, 1, tasks=2))
    advice = user.advice()
    assert "--ntasks=8" in advice["sbatch"] and 61 * 60 < advice["time_needed"] < 80 * 60
    assert any("rough, since the runs differ" in note for note in advice["notes"])


def test_a_name_chooses_the_job(user):
    user.imports(RECORDED)
    assert user.advice("--input", "job_name=solver")["sbatch"][:2] == [
        "--partition=main",
        "--nodes=2",
    ]
    with pytest.raises(BadInput, match="give --input job_name="):
        user.advice()
    with pytest.raises(HpctuneError, match=r"no run of this input has succeeded: step 8\.0"):
        user.advice("--input", "job_name=hidden")


@pytest.mark.parametrize("state", ["COMPLETED", "TIMEOUT"])
@pytest.mark.parametrize("nodes", [1, 4])
def test_a_brief_test_on_another_size_does_not_become_the_advice(user, state, nodes):
    usual = job(1, 60, state) + job(2, 61, state)
    user.imports(HEADER + usual + job(3, 1, nodes=nodes))
    advice = user.advice()
    assert advice["nodes"] == 2
    assert any("were far too brief" in note for note in advice["notes"])


def test_a_rare_size_that_scales_is_kept(user):
    user.imports(USUAL + job(30, 8, nodes=16, tasks=64))
    assert user.advice()["nodes"] == 16


def test_a_job_that_only_ran_out_of_memory_says_why_it_has_no_time(user):
    user.imports(HEADER + job(1, 5, "OUT_OF_MEMORY"))
    assert any("nothing says how much time" in note for note in user.advice()["notes"])
