"""The C library, from C, C++ and Fortran."""

import itertools
import math
import os
import random
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from campaign.test_knob_kinds import SOLVERS, cost_of

import hpctune
from hpctune import machine
from hpctune.app.compiled import compile_knowledge
from hpctune.app.reaction import Reaction, limited_metrics
from hpctune.cli.commands.flags import NATIVE
from hpctune.production.choosing import choose
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.columns import constant_columns
from hpctune.spec.search_space.expressions import Expression

from app.test_tuner import TRADE, trade_step
from knowledge.builders import observation, points_of, publish, with_predicted
from support import BIN, HPCTUNE, ROOT, require

HERE = Path(__file__).parent
ON_PATH = {"PATH": f"{BIN}:{os.environ['PATH']}"}


def flags(*options):
    return shlex.split(subprocess.check_output([HPCTUNE, "flags", *options], text=True))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """With the library's sources, under the sanitizers."""
    program = tmp_path_factory.mktemp("driver") / "driver"
    options = ["-D_GNU_SOURCE", "-O1", "-ffp-contract=off", f"-I{NATIVE}"]
    options += ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    subprocess.run(
        ["gcc", *options, HERE / "driver.c", *NATIVE.glob("*.c"), "-lm", "-o", program], check=True
    )
    return ["setarch", os.uname().machine, "-R", program]


def drive(driver, knowledge, lines, **env):
    text = "\n".join(" ".join([*line.split(), "-", "-"][:3]) for line in lines)
    done = subprocess.run(
        [*driver, knowledge],
        input=text,
        env=os.environ | ON_PATH | env,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr
    return [line.split() for line in done.stdout.splitlines()], done.stderr


@pytest.fixture
def learned(project):
    with hpctune.Tuner(project.write(TRADE), project.kb) as tuner:
        for _ in range(30):
            trade_step(tuner)
    return project


CONSTRAINTS = [
    *("time <= {x}", "time < {x}", "{x} >= error", "error > {x}", "1 <= time <= {x}"),
    *("time * error <= {x}", "time <= {x} * a", "a + b < {x}", "time <= 1.5 * baseline.time"),
    *("error <= {x} or b == 1", "time <= error", "a != 2 and error <= {x}", "mode == 'y'"),
]
RESTRICTIONS = [
    *("n % a == 0", "a * b <= m or mode == 'x'", "n // b not in [2, 3]", "min(n, 2 * m) >= a"),
    *("2 < log2(n) + b <= 12", "(a if n > 50 else b) != 2", "round(-m / a) % 3 != 1", "n & a == 0"),
]


def generated(chance):
    def goal():
        objective = chance.choice(["time", "error", "time * error ** 2", "time + a", "b"])
        texts = chance.sample(CONSTRAINTS, chance.randint(0, 3))
        return Goal(
            **{chance.choice(["minimize", "maximize"]): objective},
            subject_to=tuple(text.format(x=chance.randint(1, 6)) for text in texts),
            confidence=chance.choice([0, 0, 1, 2.5]),
        )

    restrictions = tuple(chance.sample(RESTRICTIONS, chance.choice([0, 0, 1, 2])))
    histories, inputs = [], [some_input(chance) for _ in range(chance.randint(1, 7))]
    distinct = {tuple(fields.values()): fields for fields in inputs}.values()
    for fields, a, b, mode in itertools.product(distinct, (1, 2, 3), (1, 2), "xy"):
        values = constant_columns({**fields, "a": a, "b": b, "mode": mode})
        if chance.random() < 0.8 and all(Expression(text).holds(values) for text in restrictions):
            runs = chance.choice([1, 1, 2, 3])
            more = {"input": fields, "phase": "confirm" if runs == 3 else "explore"}
            knobs = {"a": a, "b": b, "mode": mode}
            metrics = [
                {"time": chance.randint(1, 6), "error": chance.randint(0, 4)} for _ in range(runs)
            ]
            histories.append([observation(knobs, each, **more) for each in metrics])
            histories[-1] += [observation(knobs, {}, status="invalid", **more)] * (
                chance.choice([0] * 8 + [1, 3])
            )
    if not histories:
        return generated(chance)
    points = points_of(
        histories,
        goal=goal(),
        states={"other": goal()},
        baseline={"a": 1, "b": 1, "mode": "x"},
        input_keys=("mesh",),
        restrictions=restrictions,
        input_comparisons={n: c for n in "nm" if (c := chance.choice([None, None, "le", "ge"]))},
        input_distance=chance.choice(["log", "euclidean", "normalized"]),
        reaction=chance.choice([0, 1, 3]),
    )
    points = with_predicted(points, *chance.sample(range(len(points)), len(points) // 4))
    return replace(points, exact_only=points.input.codes == chance.randint(0, 9))


def some_input(chance):
    return {
        "n": chance.randint(1, 200),
        "m": chance.randint(-2, 9) + 0.5,
        "mesh": chance.choice("ppq"),
    }


def test_c_and_python_select_the_same_points(driver, tmp_path):
    outcomes = set()
    for seed in range(40):
        chance = random.Random(seed)
        points = generated(chance)
        (tmp_path / "knowledge").write_bytes(
            compile_knowledge(publish(points, tmp_path / "app.h5"), "t")
        )
        reaction, lines, expected = Reaction(points.summary.reaction), [], []
        for state, goal in [("default", points.summary.goal), *points.summary.states.items()]:
            lines.append(f"state {state}")
            reaction.watch(limited_metrics(goal, points.mean))
            for _ in range(12):
                fields = some_input(chance)
                lines += [
                    f"input n {fields['n']}",
                    f"input m {fields['m']}",
                    f"text mesh {fields['mesh']}",
                ]
                metrics = {"time": chance.uniform(0.5, 9), "error": chance.choice([0, 1.5, 3])}
                lines += ["begin", "knob a 0", "knob b 0", "word mode none"]
                lines += [*(f"record {name} {value!r}" for name, value in metrics.items()), "end"]
                if choice := choose(points, goal, "t", fields, reaction.ratios):
                    knobs = points.configuration(choice.row).values()
                    expected.append([str(each) for each in (len(choice.relaxed), *knobs)])
                    known = points.metrics(choice.row).items()
                    reaction.note({name: (m["mean"], m["std"]) for name, m in known}, metrics)
                else:
                    expected.append(["-1", "0", "0", "none"])
        assert drive(driver, tmp_path / "knowledge", lines)[0] == expected, seed
        outcomes.update(map(tuple, expected))
    assert len(outcomes) > 25


def test_a_knob_that_does_not_apply_has_its_harmless_value(driver, project):
    with hpctune.Tuner(project.write(SOLVERS), project.kb) as tuner:
        for _ in range(10):
            with tuner.step() as step:
                step.record(cost=cost_of(**step.knobs))
    lines = ["begin", "word solver none", "knob restart 0", "knob levels 0", "record cost 2", "end"]
    assert drive(driver, project.kb, lines) == ([["0", "amg", "30", "2"]], "")
    assert project.observations()[-1]["knobs"] == {"solver": "amg", "levels": 2}


def test_it_reacts_and_its_steps_join_the_knowledge(driver, learned):
    def steps(count, milliseconds):
        return [
            "begin",
            "knob grain 0",
            f"scaled grain {milliseconds / 1000}",
            "record error 1",
            "end",
        ] * count

    failing = ["begin", 'fail "quoted"\\', "begin", "record error nan", "end"]
    lines = [
        *steps(3, 1),
        *steps(20, 2),
        *steps(20, 1),
        "limit throughput 400",
        *steps(1, 1),
        *failing,
    ]
    chosen, errors = drive(driver, learned.kb, lines)
    assert [chosen[at][1] for at in (2, 22, 42, 43)] == ["8", "4", "8", "2"]
    assert errors == ""
    recorded = learned.observations()[30:]
    assert [str(o["knobs"]["grain"]) for o in recorded[:44]] == [line[1] for line in chosen[:44]]
    assert recorded[3]["metrics"] == {"time": 0.016, "throughput": 62.5, "error": 1}
    assert [(o["status"], o["reason"]) for o in recorded[44:]] == [
        ("failed", '"quoted"\\'),
        ("invalid", "metric error is not finite"),
    ]
    learned("learn", "app.toml")
    shutil.rmtree(f"{learned.kb}.journal")
    assert learned.observations()[30:] == recorded


def test_its_steps_can_show_a_drift(driver, learned):
    learned.edit("[states", "[learn]\ndrift_seconds = 0\n[states")
    drive(driver, learned.kb, ["state exact", *["begin", "scaled grain 0.002", "end"] * 12])
    assert "exploring again: runs show time 2.00 times" in learned("learn", "app.toml").stderr
    assert learned.best()["knobs"] == {"grain": 4}


def test_trouble_is_one_warning_and_the_fallback(driver, learned, tmp_path):
    step = ["begin", "knob grain 77", "record time 0.008", "end"] * 2
    exported = compile_knowledge(learned.kb)
    (tmp_path / "cut").write_bytes(exported[:-100])
    for knowledge, env in [
        (tmp_path / "absent", {}),
        (tmp_path / "cut", {}),
        (learned.kb, {"HPCTUNE_COMMAND": "absent"}),
    ]:
        chosen, errors = drive(driver, knowledge, step, **env)
        assert (chosen, errors.count("\n")) == ([["-1", "77"]] * 2, 1)

    shutil.rmtree(journal := Path(f"{learned.kb}.journal"))
    journal.touch()
    chosen, errors = drive(driver, learned.kb, step)
    assert (chosen, errors.count("\n")) == ([["0", "8"]] * 2, 1)


def test_every_kind_of_trouble_is_told_once(driver, tmp_path):
    runs = [[observation({"mode": "x"}, {"time": 1}, input={"mesh": mesh})] for mesh in "pq"]
    kb = publish(points_of(runs, input_keys=("mesh",)), tmp_path / "app.h5")
    (tmp_path / "knowledge").write_bytes(compile_knowledge(kb, "t"))
    Path(f"{kb}.journal").touch()
    lines = ["begin", "input absent 1", "text mesh r", "begin", "text mesh p", "state absent"]
    lines += ["limit time 1", "begin", "knob absent 0", "knob mode 0", "record 1st 0", "end"]
    warnings = drive(driver, tmp_path / "knowledge", lines + lines[1:])[1].splitlines()
    assert len(warnings) == len(set(warnings)) == 9


def test_the_manual_has_every_public_name():
    manual = (ROOT / "docs/applications.md").read_text()
    functions = re.findall(r"(?m)^\w.*?(hpctune_\w+)\(", (NATIVE / "hpctune.h").read_text())
    members = [name for name in (*dir(hpctune.Tuner), *dir(hpctune.Step)) if name[0] != "_"]
    assert len(functions) > 10
    assert not [name for name in functions + members if not re.search(rf"`{name}\b", manual)]


def test_a_damaged_export_crashes_nothing(driver, tmp_path):
    chance = random.Random(5)
    exported = compile_knowledge(publish(generated(chance), tmp_path / "app.h5"), "t")
    lines = ["input n 12", "input m 3", "text mesh p", "begin", "knob a 0", "word mode -", "end"]
    for _ in range(100):
        numbers = np.frombuffer(exported, "<f8").copy()
        for at in chance.sample(range(30, len(numbers)), 3):
            numbers[at] = chance.choice([-1, 0, 1, 2, 7, 1e9, 1e300, math.nan, math.inf])
        (tmp_path / "damaged").write_bytes(numbers.tobytes())
        assert len(drive(driver, tmp_path / "damaged", lines)[0]) == 1


def test_from_cpp_and_fortran_with_the_printed_flags(learned):
    require(shutil.which("gfortran") and shutil.which("g++"), "gfortran or g++ is not installed")
    folder, strict = learned.folder, ["-Wall", "-Werror", "-o"]
    subprocess.run(
        ["g++", "-xc++", HERE / "driver.c", *flags(), *strict, "cpp"], cwd=folder, check=True
    )
    assert drive([folder / "cpp"], learned.kb, ["begin", "knob grain 0", "end"])[0] == [["0", "8"]]
    trapping = "-ffpe-trap=invalid,zero,overflow"
    sources = [*flags("--fortran", "--compile"), HERE / "stepping.f90", *flags("--link")]
    subprocess.run(["gfortran", trapping, *sources, *strict, "fortran"], cwd=folder, check=True)
    printed = subprocess.check_output(
        ["./fortran"], cwd=folder, env=os.environ | ON_PATH, text=True
    )
    assert printed.splitlines() == ["4 0", "0", "10 0", "10 0"]
    assert learned.observations()[-1]["reason"] == "on purpose"


def test_extreme_numbers_raise_no_floating_point_exception(driver, learned):
    lines = ["limit time nan", "begin", "record time 1e-320", "end", "limit time inf"]
    lines += ["begin", "record time 1e308", "end", "limit time 1", "begin", "knob grain 0", "end"]
    assert len(drive(driver, learned.kb, lines)[0]) == 3


def test_a_limit_on_file_size_costs_only_records(driver, learned):
    (learned.folder / "exported").write_bytes(compile_knowledge(learned.kb, machine.node_type()))
    limited = ["prlimit", "--fsize=1000", *driver]
    lines, said = drive(limited, learned.folder / "exported", ["begin", "end"] * 100)
    assert (len(lines), said.count("File too large")) == (100, 1)


def test_the_pricer_in_c(project):
    shutil.copytree(ROOT / "campaigns/pricer", project.folder, dirs_exist_ok=True)
    project.edit("[learn]", "[search]\nrepeats = 1\n[learn]", "pricer.toml")
    project("campaign", "run", "pricer.toml", "--kb", "app.h5", env=ON_PATH)
    (pricer,) = project.folder.glob("app.h5.work/builds/*/pricer")
    lines = drive([pricer, project.kb], "40", [])[0]
    calm, wild, rushed = (
        max(int(line[5]) for line in part) for part in (lines[:20], lines[20:36], lines[36:])
    )
    assert calm < wild > rushed
    assert len(project.observations()) == 56 + 40


def numbered_steps(*numbers):
    return [line for n in numbers for line in ("begin", f"record item {n}", "end")]


def items(project):
    return sorted(o["metrics"]["item"] for o in project.observations() if "item" in o["metrics"])


def test_the_steps_of_forked_children_are_recorded_once(driver, learned):
    lines = [*numbered_steps(0, 1, 2), "begin", "record item 3", "fork", "end"]
    lines += [*numbered_steps(4, 5), "exit", *numbered_steps(6), "fork", "exit closing"]
    lines += ["fork", *numbered_steps(7), "exit closing"]
    drive(driver, learned.kb, lines)
    assert items(learned) == [0, 1, 2, 3, 4, 4, 5, 5, 6, 7, 7]  # both have taken 4, 5 and 7


def test_it_goes_on_in_a_new_file_once_its_own_is_gathered(driver, learned, monkeypatch):
    for number in range(20):
        learned.write('{"hpctune_journal":2}\n', f"app.h5.journal/{number}.jsonl")
    learned.write("hpctune learn app.toml > learned.log", "learn", executable=True)
    monkeypatch.chdir(learned.folder)
    drive(driver, learned.kb, [*numbered_steps(0, 1), "run ./learn", *numbered_steps(2)])
    assert len(list(learned.folder.glob("app.h5.journal/*.jsonl"))) <= 2
    assert items(learned) == [0, 1, 2]
