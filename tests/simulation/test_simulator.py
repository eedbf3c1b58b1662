"""Training and the policies, on a simulated node of 32 cores."""

from dataclasses import replace
from itertools import product

import pytest
from msgspec import structs

from hpctune.learning.threads.features import CodeCounts
from hpctune.learning.threads.fitting import fit_models, scaling_programs
from hpctune.threads.replay import GUIDED, Replay
from hpctune.threads.training.sweep import all_settings, sampled

from simulator.curves import curve_through, halves, measured_nodes
from simulator.node import ORACLE, PASSIVE, Node, Region, Tenant, simulate
from simulator.training import simulated_cases

NODE, CODE = Node(32), CodeCounts(50, 20, 300)
COARSE, FINE = Tenant([Region(0.05, CODE)], 32), Tenant([Region(1e-4, CODE)], 32)


@pytest.fixture(scope="module")
def cases():
    return simulated_cases(NODE, 1500)


@pytest.fixture(scope="module")
def models(cases):
    return fit_models(cases, NODE.cores)


def work(tenant, policy, models, neighbours=(), processors=(32,) * 6):
    return simulate(
        NODE, [replace(tenant, policy=policy, models=[models]), *neighbours], processors
    )


def test_no_work_is_made_from_nothing(models):
    assert work(replace(COARSE, threads=1), "default", models) == [pytest.approx(6, rel=0.05)]
    assert 0.9 * 6 * 32 < work(COARSE, "default", models)[0] < 1.02 * 6 * 32
    assert sum(work(COARSE, PASSIVE, models, [COARSE, COARSE])) < 6 * 32
    assert work(COARSE, GUIDED, models, processors=[8] * 6)[0] < 1.02 * 6 * 8
    assert work(FINE, GUIDED, models) == work(FINE, GUIDED, models)


@pytest.mark.parametrize("program", [COARSE, FINE], ids=["coarse", "fine"])
def test_auto_comes_near_the_oracle_and_spares_its_neighbours(models, program):
    neighbours = [replace(COARSE, threads=10, leaves=2), replace(COARSE, threads=20, arrives=4)]
    default, guided, oracle = (
        work(program, p, models, neighbours) for p in ("default", GUIDED, ORACLE)
    )
    assert 0.85 * oracle[0] < guided[0] < 1.03 * oracle[0]
    assert guided[0] > default[0]
    assert sum(guided[1:]) > sum(default[1:])


@pytest.mark.parametrize("policy", ["offline", "cdmapp", "mixture"])
def test_the_thesis_policies_keep_full_teams_when_idle_and_gain_under_load(models, policy):
    assert work(FINE, policy, models) == work(FINE, "default", models)
    neighbours = [replace(COARSE, threads=16)]
    assert (
        work(FINE, policy, models, neighbours)[0] > 5 * work(FINE, "default", models, neighbours)[0]
    )


@pytest.mark.parametrize("policy", ["offline", "cdmapp", "mixture"])
def test_the_thesis_policies_do_not_spin_on_a_full_node(models, policy):
    program, neighbours = Tenant([Region(0.02, CODE)], 32), [replace(COARSE, threads=32)]
    spinning = replace(program, adapts_waiting=False)
    adapted, spun = (work(each, policy, models, neighbours)[0] for each in (program, spinning))
    assert adapted > 1.5 * spun


def test_the_mixture_keeps_up_with_whichever_expert_suits_the_program(models):
    def constant(share):
        return structs.replace(models.cdmapp, threads=[0.0] * 10 + [share])

    experts = {"few": constant(0.1), "all": constant(1.0)}
    neighbours, winners = [replace(COARSE, threads=32)], set()
    for speeds in ({1: 1, 32: 30}, {1: 1, 4: 3, 8: 2, 32: 1}):
        program = Tenant([Region(0.02, CODE, speed_ups=curve_through(speeds, 32))], 32)
        mixture, *alone = (
            work(program, "mixture", structs.replace(models, mixture=some), neighbours)[0]
            for some in (experts, {"few": experts["few"]}, {"all": experts["all"]})
        )
        assert mixture > 0.9 * max(alone) > 1.3 * min(alone)
        winners.add(alone.index(max(alone)))
    assert winners == {0, 1}


@pytest.mark.parametrize("threads", [1, 4, 6, 32])
def test_an_idle_program_follows_its_measured_curve(models, threads):
    curve = curve_through({1: 1, 4: 3.5, 8: 5, 32: 2}, 32)
    program = Tenant([Region(0.002, CODE, phases=10, speed_ups=curve)], threads)
    speed_up = work(program, "default", models)[0] / 6
    assert speed_up == pytest.approx({1: 1, 4: 3.5, 6: 4.25, 32: 2}[threads], rel=0.02)


def test_a_curve_starts_at_one_thread_and_is_never_superlinear():
    amdahl = {threads: 7 / (0.2 + 0.8 / threads) for threads in (4, 8, 16)}
    curve = curve_through(amdahl, 16)
    assert [curve[0], curve[3], curve[15]] == pytest.approx([1, 2.5, 4])
    assert curve_through({4: 1, 8: 0.5}, 8)[3::4] == pytest.approx((1, 0.5))
    assert curve_through({1: 1, 2: 9, 4: 3}, 4) == pytest.approx((1, 2, 3, 3))


def test_measured_programs_are_either_trained_on_or_tested(tmp_path):
    parsec = ["cores,ghz,metric:speedup,feature:program,feature:size"] + [
        f"{cores},{ghz},{speed_up},{name},{size}"
        for name, size in product("abc", "12")
        for ghz, at_32 in ((1, 15), (2, 16), (3, 30))
        for cores, speed_up in ((1, 1), (32, at_32))
    ]
    settings = ["threads,bind,places,schedule,chunk,metric:time,metric:timed_out"] + [
        f"{threads},{bind},cores,static,0,{seconds},{int(seconds == 99)}"
        for threads, bind, seconds in (
            *((4, "spread", 99), (8, "spread", 14), (112, "spread", 1), (112, "close", 9)),
        )
    ]
    names = [",feature:program,feature:size", *[",x,1"] * 4]
    (tmp_path / "parsec.csv").write_text("\n".join(parsec))
    (tmp_path / "openmp_settings.csv").write_text("\n".join(map(str.__add__, settings, names)))
    nodes = measured_nodes(tmp_path)
    trained, tested = halves(nodes[32])
    assert (list(trained), list(tested)) == (["a", "c"], ["b"])
    assert [curve[-1] for curve in tested["b"]] == pytest.approx([16, 16])
    assert nodes[12]["b"][0] == tested["b"][0][:12]
    assert nodes[112]["x"][0] == pytest.approx(range(1, 113))


def test_experts_split_by_scaling(cases, models):
    assert (
        {"compute", "barriers"}
        <= scaling_programs(cases, 32)
        <= {c.program for c in cases} - {"tiny"}
    )
    assert set(models.mixture) == {"scaling", "flat"}


def test_a_replayed_fixed_policy_takes_the_recorded_time(cases, models):
    case = next(
        c for c in cases if c.program == "compute" and c.workload_threads and c.processors == 32
    )
    replay, sweep = Replay(case, 32), case.spinning
    for policy, threads in [("default", 32), ("static", 16)]:
        recorded = sweep.seconds[:, sweep.threads.index(threads)].sum()
        assert replay.seconds(policy, models) == pytest.approx(recorded)
        assert replay.best_fixed() <= recorded


def test_a_sample_covers_every_program_and_load_and_grows_with_the_budget():
    settings = all_settings("abcd", "xyz", 128)
    fewer, more = (sampled(settings, 128, budget, 0) for budget in (1100, 2000))
    assert sum(len(setting.teams(128)) for setting in fewer) <= 1100
    assert set(fewer) < set(more) < set(settings)
    assert {(s.program, *s[2:]) for s in fewer} == {(s.program, *s[2:]) for s in settings}
