"""`hpctune advise` on imported tables."""

import pytest

from hpctune.errors import BadInput, HpctuneError
from hpctune.sizing import advice as advising
from hpctune.sizing.wording import needs_text
from hpctune.slurm.partitions import NodeKind, Partition
from hpctune.slurm.time_limits import format_time, parse_time

GIB = 2**30


def amdahl(nodes):
    return 1000 + 9000 / nodes  # 77% efficiency on 4 nodes, and 59% on 8


SERIES = {nodes: amdahl(nodes) for nodes in (1, 2, 4, 8)}


def rows(advice):
    return {row["nodes"]: row for row in advice["scaling"]}


def says(texts, part):
    return any(part in text for text in texts)


def test_the_largest_measured_size_that_meets_the_floor(user):
    user.has_measured(SERIES, memory=8 * GIB)
    advice = user.advice("--nodes", "3,100")
    assert (advice["nodes"], advice["sbatch"][0]) == (4, "--nodes=4")
    assert amdahl(4) < advice["time_needed"] < parse_time(advice["sbatch"][1][7:]) < 1.5 * amdahl(4)
    assert 2 * GIB < advice["memory_needed"] < int(advice["sbatch"][2][6:-1]) * 2**20 < 3 * GIB
    table = rows(advice)
    assert [nodes for nodes in table if not table[nodes]["measured"]] == [3, 16, 32, 100]
    assert table[8]["speedup"] == pytest.approx(10000 / 2125)
    assert table[8]["efficiency"] == pytest.approx(10000 / 2125 / 8)
    assert table[8]["node_hours"] == pytest.approx(8 * 2125 / 3600)
    for nodes, row in table.items():
        assert row["time"]["low"] < amdahl(nodes) < row["time"]["high"]
        assert row["time"]["mean"] == pytest.approx(amdahl(nodes), rel=0.1)
    assert user.advice("--efficiency", "0.5")["nodes"] == 8
    assert user.advice("--efficiency", "1")["nodes"] == 1


def test_a_predicted_size_is_never_advised(user):
    user.has_measured({1: 800, 2: 400, 4: 200})
    advice = user.advice()
    assert rows(advice)[8]["efficiency"] > 0.7 and advice["nodes"] == 4
    assert advice["memory_needed"] is None and not says(advice["sbatch"], "--mem")


def test_a_deadline_takes_the_cheapest_size_that_is_sure_to_meet_it(user):
    user.has_measured(SERIES)
    assert user.advice("--deadline", "2h")["nodes"] == 2
    assert user.advice("--deadline", "1:32:00")["nodes"] == 4  # two nodes only just would
    advice = user.advice("--deadline", "30")
    assert advice["nodes"] == 8 and says(advice["warnings"], "16 nodes may, by the prediction")


def test_two_sizes_predict_nothing(user):
    user.has_measured({1: 100, 2: 55})
    advice = user.advice("--nodes", "8")
    assert list(rows(advice)) == [1, 2] and says(advice["notes"], "takes 3 measured sizes")
    assert says(advice["notes"], "from only 1 run(s)")


def test_the_text_marks_predictions_and_ends_with_the_lines(user):
    user.has_measured(SERIES)
    lines = user("advise", "app.h5").splitlines()
    assert [line.endswith("predicted") for line in lines[1:7]] == [False] * 4 + [True] * 2
    only = user("advise", "app.h5", "--sbatch").splitlines()
    assert only == lines[-2:] == [f"#SBATCH {option}" for option in user.advice()["sbatch"]]


def test_each_size_has_its_best_knobs(user):
    user.imports(
        "nodes,ranks,threads,metric:time,status\n"
        "1,8,1,100,ok\n1,2,4,120,ok\n2,16,1,80,ok\n2,4,4,60,ok\n4,32,1,,failed"
    )
    advice = user.advice()
    assert advice["sbatch"][:4] == [
        *("--nodes=2", "--ntasks=4", "--ntasks-per-node=2", "--cpus-per-task=4")
    ]
    assert says(advice["notes"], "runs on 4 node(s) are not in the table")


def test_the_needs_follow_the_jobs_input(user):
    runs = (f"1,{n},{n**2},{n * 2**20}" for n in (10, 14, 20, 28, 40))
    user.imports("\n".join(["nodes,feature:n,metric:time,metric:node_memory", *runs]))
    for n in (12, 30, 60):
        advice = user.advice("--input", f"n={n}")
        assert n**2 < advice["time_needed"] < 1.3 * n**2
        assert n < advice["memory_needed"] / 2**20 < 1.3 * n
        assert says(advice["notes"], "outside the measured ones") == (n == 60)


def test_one_input_says_nothing_of_a_far_larger_one(user):
    user.imports("nodes,feature:n,metric:time\n1,10,100")
    advice = user.advice("--input", "n=1000")
    assert advice["time_needed"] is None and advice["sbatch"] == ["--nodes=1"]


def test_an_input_that_grows_with_the_nodes_is_weak_scaling(user):
    user.imports("nodes,feature:n,metric:time\n1,10,100\n2,20,110\n4,40,125\n8,80,200")
    advice = user.advice()
    assert advice["weak"] and advice["nodes"] == 4
    assert rows(advice)[4]["efficiency"] == pytest.approx(0.8)
    assert user.advice("--input", "n=80")["nodes"] == 8


@pytest.fixture
def partition(user, monkeypatch):
    def with_limits(memory=16000, **limits):
        limited = Partition("short", (NodeKind(8, 4, memory, 0),), **limits)
        monkeypatch.setattr(advising, "partition_limits", lambda _: limited)
        return user.advice()

    user.has_measured(SERIES, memory=8 * GIB)
    return with_limits


def test_a_run_longer_than_the_partition_allows_is_a_chain(partition):
    advice = partition(max_seconds=1800)
    assert "--time=0:30:00" in advice["sbatch"] and advice["jobs"] == 3
    assert says(advice["warnings"], "a chain of 3 jobs")


def test_a_size_that_misses_the_deadline_is_not_said_to_serve(user, partition):
    partition(max_nodes=2)
    assert says(user.advice("--deadline", "1m")["warnings"], "8 nodes would come closer, but")


def test_the_size_keeps_within_the_partition(partition):
    advice = partition(max_nodes=2)
    assert advice["nodes"] == 2 and says(advice["warnings"], "4 nodes would serve, but")
    assert partition(memory=1500)["nodes"] == 8
    assert "--mem=2200M" in partition(memory=2200)["sbatch"]
    assert says(partition(memory=500)["warnings"], "Slurm will not run this job")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--efficiency", "70"], "a share such as 0.7"),
        (["--efficiency", "nan"], "a share such as 0.7"),
        (["--deadline", "soon"], "--deadline: 'soon' is not a duration"),
        (["--deadline", "0"], "longer than 0"),
        (["--nodes", "0"], "whole numbers from 1"),
        (["--input", "n=1"], "input field"),
        (["--node-type", "gpu"], "node type"),
        (["--job-kind", "2"], "--job-kind must be from 1 to 1"),
    ],
)
def test_a_bad_question(user, options, message):
    user.has_measured(SERIES)
    with pytest.raises(BadInput, match=message):
        user.advice(*options)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("nodes,metric:rate\n1,5", "advice needs the metric `time`"),
        ("nodes,metric:time\n1.5,5", "nodes must be a whole number"),
        ("nodes,metric:time,status\n1,,failed", "no run of this input has succeeded"),
    ],
)
def test_a_table_that_gives_no_advice(user, table, message):
    user.imports(table)
    with pytest.raises(HpctuneError, match=message):
        user.advice()


@pytest.mark.parametrize(
    ("text", "seconds"),
    {"90": 5400, "1:30": 90, "1:30:00": 5400, "1-2": 93600, "1-2:30": 95400, "1h30m": 5400}.items(),
)
def test_durations_are_read_as_sbatch_does(text, seconds):
    assert parse_time(text) == parse_time(format_time(seconds)) == seconds


def test_little_data_gives_no_false_precision(user):
    user.has_measured(SERIES)
    assert says(user.advice()["notes"], "the interval of a single run is assumed")
    assert needs_text(7.41, 25.2 * GIB) == "99 runs in 100 stay under 7.5 s and 26 GiB a node"
