"""Trained models on their way from a knowledge base into a job."""

import subprocess

import h5py
import numpy as np
import pytest
from msgspec.structs import replace

from hpctune.launch.request import LEARNED_POLICIES
from hpctune.launch.threads.experts import words_for
from hpctune.launch.threads.preload import LIBRARY, with_checksum
from hpctune.learning.threads.features import (
    CodeCounts,
    Reading,
    guide_features,
    sizes_of,
    thesis_features,
)
from hpctune.learning.threads.models import linear

from support import bowl
from threads.tools import ON_TWO_CPUS, PROGRAMS, guided, run, some_models, store_models, trace_in

SHOW = ["sh", "-c", 'echo "$HPCTUNE_POLICY $HPCTUNE_EXPERTS"']


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    program, native = tmp_path_factory.mktemp("predictor") / "predict", LIBRARY.parent
    sources = [PROGRAMS.parent / "native/predict.c", *native.glob("policies/*.c")]
    run(["gcc", "-D_GNU_SOURCE", f"-I{native}", *sources, "-o", program, "-lm"])
    return program


def some_cases(generator):
    for _ in range(200):
        processors, instructions = (int(x) for x in generator.integers(2, [129, 5000]))
        workload = generator.uniform(1, 2 * processors)
        code = CodeCounts(*(int(x) for x in generator.integers(0, instructions, 2)), instructions)
        loads = workload + generator.uniform(0, processors, 3)
        reading = Reading(workload, processors, *loads, *generator.uniform(0, 1e11, 2))
        yield code, reading, int(generator.integers(1, processors)), 10 ** generator.uniform(-8, 1)


def off_the_cliff(threads, sizes):
    return sizes[-1] if sizes[-1] < threads < 2 * sizes[-1] else threads


def team_of(expert, features, processors, sizes):
    threads = 1 + (processors - 1) * expert.predict(features)[0]
    whole = int(np.clip(threads + 0.5, 1, processors))
    return off_the_cliff(min(reversed(sizes), key=lambda size: abs(size - whole)), sizes)


@pytest.mark.parametrize("policy", ["auto", *LEARNED_POLICIES])
def test_c_and_python_predict_the_same(predictor, policy):
    models, cases = some_models(0), list(some_cases(np.random.default_rng(0)))
    text = "\n".join(" ".join(map(str, [*code, *reading, *rest])) for code, reading, *rest in cases)
    words = " ".join(words_for(policy, {"here": [models]}, "here"))
    lines = run([predictor, policy, words], stdin=None, input=text).splitlines()
    teams = set()
    for (code, reading, threads, seconds), line in zip(cases, lines, strict=True):
        team, norm, *numbers = map(float, line.split())
        workload, processors = reading[:2]
        features, sizes = thesis_features(code, reading), sizes_of(processors, workload)
        if policy == "auto":
            features = guide_features(code, processors, workload, threads, seconds)
            assert numbers[10:] == pytest.approx(models.guide.outputs(features))
        elif policy == "offline":
            assert numbers[10:] == pytest.approx(outputs := models.offline.outputs(features))
            assert team == off_the_cliff(sizes[outputs.argmax()], sizes)
        else:
            experts = [models.cdmapp] if policy == "cdmapp" else models.mixture.values()
            expert = min(experts, key=lambda each: linear(each.error, each.clamped(features)))
            assert team == team_of(expert, features, processors, sizes)
        assert [norm, *numbers[:10]] == pytest.approx([reading.norm, *features])
        teams.add(team)
    assert len(teams) > 10


def test_experts_switch_auto_on_and_layer_with_a_campaign(project):
    store_models(project.folder / "site.h5", some_models())
    done = project("run", "--strict", "--kb", "site.h5", "--", *SHOW)
    assert done.stdout == "auto \n"
    project.explore(bowl())
    options = ["--strict", "--kb", "site.h5", "--kb", "app.h5", "--resize"]
    done = project("run", *options, "--", *SHOW, "{a}", "{b}")
    assert "applied a=3 b=2" in done.stderr
    assert "auto with experts, resizing any region" in done.stderr
    assert done.stdout.split()[2].startswith("64=")


def test_the_mixture_has_the_experts_of_every_knowledge_base(project):
    store_models(project.folder / "a.h5", some_models(1, 16), "narrow node")
    store_models(project.folder / "b.h5", some_models(2, 128), "wide")
    store_models(project.folder / "c.h5", some_models(3, 32), "wide")

    def names(policy, node_type):
        env = {"HPCTUNE_KB": "a.h5:b.h5:c.h5", "HPCTUNE_NODE_TYPE": node_type}
        done = project("run", "--strict", "--policy", policy, "--", *SHOW, env=env)
        return [word.partition("=")[0] for word in done.stdout.split()[2:]]

    assert names("mixture", "narrow node") == [
        *("flat@narrow_node", "scaling@narrow_node", "flat@wide", "scaling@wide"),
        *("flat@wide#5", "scaling@wide#6"),
    ]
    assert names("offline", "narrow node") == ["16"]
    assert names("offline", "unheard of") == ["128"]


def overwrite(name, change):
    def damage(kb):
        with h5py.File(kb, "r+") as file:
            array = change(file[name][()])
            del file[name]
            if array is not None:
                file[name] = array

    return damage


def flip_a_bit(kb):
    with h5py.File(kb) as file:
        offset = file["experts/0/guide/hidden"].id.get_chunk_info(0).byte_offset
    content = bytearray(kb.read_bytes())
    content[offset + 3] ^= 1
    kb.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "policy"),
    [
        (overwrite("experts/0/mixture/flat/threads", lambda a: a * np.nan), "mixture"),
        (overwrite("experts/0/offline/output", lambda a: a * np.inf), "offline"),
        (overwrite("experts/0/guide/output", lambda a: a * 1e300), "auto"),
        (overwrite("experts/0/offline/hidden", lambda a: a.T), "offline"),
        (overwrite("experts/0/cdmapp/environment", lambda a: a[:-1]), "cdmapp"),
        (overwrite("experts/0/cdmapp/low", lambda a: "text"), "cdmapp"),
        (overwrite("experts/0/guide/high", lambda a: None), "auto"),
        (flip_a_bit, "auto"),
    ],
)
def test_damaged_weights_give_one_warning_and_a_valid_team(project, build, damage, policy):
    damage(store_models(project.kb, some_models()))
    options = ["--kb", "app.h5", "--policy", policy, "--resize", "--", build("team.cpp", "g++")]
    done = project("run", *options, env={"OMP_NUM_THREADS": "2"})
    assert done.stdout in ("500500 1\n", "500500 2\n")
    assert done.stderr.count("warning") == 1
    assert "its experts are not used" in done.stderr
    assert "thread policy auto, resizing any" in done.stderr


@pytest.mark.parametrize(
    ("policy", "spoil"),
    [
        ("mixture", lambda text: text[:-1] + "g"),
        ("mixture", lambda text: ""),
        ("cdmapp", lambda text: with_checksum(text[9:-8])),
        ("auto", lambda text: with_checksum(text[9:-8] + "7fc00000")),
        ("offline", lambda text: with_checksum("x" + text[9:])),
        ("mixture", lambda text: with_checksum(" ".join([text[9:]] * 17))),
    ],
)
def test_so_does_a_damaged_variable(build, policy, spoil):
    env = guided(policy, some_models(), OMP_NUM_THREADS=2)
    command = [*ON_TWO_CPUS, build("team.cpp", "g++")]
    assert not subprocess.run(command, env=env, capture_output=True).stderr
    env["HPCTUNE_EXPERTS"] = spoil(env["HPCTUNE_EXPERTS"])
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "500500 2\n")
    assert done.stderr.count("\n") == done.stderr.count("warning: HPCTUNE_EXPERTS") == 1


@pytest.mark.parametrize("policy", ["auto", *LEARNED_POLICIES])
def test_experts_resize_nothing_that_is_not_permitted(build, policy, tmp_path):
    models = some_models()
    nothing = replace(models.cdmapp, threads=[0.0] * 11)
    models = replace(models, cdmapp=nothing, mixture={"flat": nothing})
    env = guided(policy, models, HPCTUNE_TRACE=tmp_path, OMP_NUM_THREADS=8) | {"HPCTUNE_RESIZE": ""}
    run([*ON_TWO_CPUS, build("constructs.c")], env)
    assert all(line["threads"] == line["ceiling"] for line in trace_in(tmp_path))
    assert any(line["threads"] == 8 for line in trace_in(tmp_path))
