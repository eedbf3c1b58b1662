"""Programs give the same answers with the library as without it."""

import os
import shutil
import sys

import pytest

from hpctune.launch.threads.permissions import Permission, encode
from hpctune.launch.threads.preload import LIBRARY

from support import ROOT, require
from threads.tools import COMPILERS, ON_TWO_CPUS, POLICIES, busy, openblas, run, trace_in, tuned

TRAPS = ["stride", "slots", "threadprivate", "clause", "rendezvous"]


def rows_of(output):
    return [
        (name, int(total), int(team)) for name, total, team in map(str.split, output.splitlines())
    ]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_traps_give_their_answers_under_load(build, compiler, tmp_path):
    program = build("traps.c", compiler)
    expected = {trap: run([program, trap]) for trap in TRAPS}
    with busy():
        for trap in TRAPS:
            assert (
                run([*ON_TWO_CPUS, program, trap], tuned(HPCTUNE_TRACE=tmp_path)) == expected[trap]
            )
    if compiler == "gcc":  # clang's threads spin first, and these programs may end before a try
        assert "sleep" in {line["waiting"] for line in trace_in(tmp_path)}
    assert {line["threads"] for line in trace_in(tmp_path)} == {2}


@pytest.mark.parametrize("policy", POLICIES)
def test_no_policy_resizes_without_permission(build, policy, tmp_path):
    program = build("traps.c")
    assert run([program, "slots"], tuned(policy, HPCTUNE_TRACE=tmp_path)) == run([program, "slots"])
    assert {line["threads"] for line in trace_in(tmp_path)} == {2}


def check_same_under_load(command, tmp_path, binary):
    expected = run(command)
    with busy():
        assert run([*ON_TWO_CPUS, *command], tuned(HPCTUNE_TRACE=tmp_path)) == expected
    lines = [line for line in trace_in(tmp_path) if binary in line["path"]]
    assert "sleep" in {line["waiting"] for line in lines}
    assert all(line["threads"] == line["ceiling"] for line in lines)


def test_openblas_under_load(build, tmp_path):
    program = build(ROOT / "benchmarks/programs/factorise.c", "gcc", *openblas())
    check_same_under_load([program, "20"], tmp_path, "openblas")


def test_scikit_learn_with_its_renamed_libgomp_under_load(tmp_path):
    command = [sys.executable, ROOT / "benchmarks/programs/kmeans.py", "2"]
    check_same_under_load(command, tmp_path, "sklearn")


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_construct_under_every_policy(build, compiler):
    program, four = build("constructs.c", compiler), {"OMP_NUM_THREADS": "4"}
    expected = rows_of(run([program], four))
    assert rows_of(run([program], tuned(**four))) == expected
    for policy in [*POLICIES, "check-changing"]:
        rows = rows_of(run([program], tuned(policy, resize=True, **four)))
        for (name, total, team), (_, right, ceiling) in zip(rows, expected, strict=True):
            assert total == right, (policy, name)
            assert team == 3 if name == "clause" else team <= max(ceiling, 2 * (name == "nested"))
    shrunk = rows_of(run([program], tuned("check-one", resize=True, **four)))
    assert {name: team for name, _, team in shrunk if team > 1} == {"clause": 3, "nested": 2}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    "variables",
    [
        {"OMP_NUM_THREADS": "2,2", "OMP_MAX_ACTIVE_LEVELS": "2"},
        {"OMP_PROC_BIND": "true"},
        {"OMP_PROC_BIND": "spread", "OMP_PLACES": "cores"},
        {"OMP_NUM_THREADS": "8", "OMP_THREAD_LIMIT": "3"},
        {"OMP_NUM_THREADS": "1"},
    ],
    ids=str,
)
def test_openmp_settings(build, compiler, variables):
    program = build("constructs.c", compiler)
    # libomp waits for ever for helper threads that a thread limit denies it.
    variables = variables | {"LIBOMP_USE_HIDDEN_HELPER_TASK": "0"}
    expected = [row[:2] for row in rows_of(run([program], variables))]
    for env in (tuned(**variables), tuned("check-changing", resize=True, **variables)):
        assert [row[:2] for row in rows_of(run([program], env))] == expected


@pytest.mark.parametrize(
    ("source", "compiler"), [("team.f90", "gfortran"), ("team.cpp", "g++"), ("team.cpp", "clang++")]
)
def test_languages(build, source, compiler):
    program = build(source, compiler)
    assert run([program], tuned()) == "500500 2\n"
    assert run([*ON_TWO_CPUS, program], tuned("static", resize=True)) == "500500 1\n"


def test_binaries_of_old_compilers_keep_their_teams(build, tmp_path):
    env = tuned("check-one", resize=True, HPCTUNE_TRACE=tmp_path)
    assert run([build("old_abi.c")], env) == "500500 2\n"
    assert {line["fixed_by"] for line in trace_in(tmp_path)} == {"old_abi"}


def test_clang_regions_with_any_number_of_shared_variables(build, tmp_path):
    counts = [*range(14), 299, 300]
    regions = "".join(
        "#pragma omp parallel\n#pragma omp single\n"
        f'{{ printf("%.1f ", 0.5{"".join(f" + {i + 1} * v{i}++" for i in range(count))}); }}\n'
        for count in counts
    )
    variables = ", ".join(f"v{i} = {i}" for i in range(max(counts)))
    source = tmp_path / "shared.c"
    source.write_text(f"#include <stdio.h>\nint main(void) {{ long {variables};\n{regions}}}")
    program = build(source, "clang")
    assert run([program], tuned()) == run([program], tuned("check-one", True)) == run([program])


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("name", ["fork", "exec", "signal", "clearenv"])
def test_what_processes_do(build, compiler, name):
    command = [build("process.c", compiler), name]
    assert run(command, tuned()) == run(command, tuned("online", resize=True)) == run(command)


def test_a_forked_child_writes_its_own_trace(build, tmp_path):
    run([build("process.c"), "fork"], tuned(HPCTUNE_TRACE=tmp_path))
    assert len(list(tmp_path.glob("*.jsonl"))) == 2
    assert len({line["pid"] for line in trace_in(tmp_path)}) == 2


def test_the_watcher_keeps_no_process_alive(build):
    assert run([build("process.c"), "pthread_exit"], tuned(), timeout=20) == "before 499500\n"


def test_the_watcher_takes_no_descriptor(build):
    release = tuple(map(int, os.uname().release.split(".")[:2]))
    if release < (5, 9):
        pytest.skip("a thread can have descriptors of its own from Linux 5.9 on")
    assert "strays 0" in run([build("process.c"), "descriptors"], tuned())


def kibibytes(output, field):
    return next(int(line.split()[1]) for line in output.splitlines() if line.startswith(field))


@pytest.mark.parametrize("local_bytes", [8, 64 << 20])
def test_large_stacks_under_a_tight_address_limit(build, local_bytes):
    program = build("process.c", "gcc", f"-DLOCAL_BYTES={local_bytes}")
    stack = {"OMP_STACKSIZE": "512M"}
    limit = kibibytes(run([program, "peak"], stack), "VmPeak") + 2048
    limited = [*ON_TWO_CPUS, "sh", "-c", f'ulimit -v {limit}; exec "$0"', program]
    with busy():
        assert run(limited, tuned(**stack)) == "before 499500\nafter 499500\n"


def test_threadprivate_arrays_are_not_copied_for_the_watcher(build):
    command = [build("process.c", "gcc", f"-DLOCAL_BYTES={64 << 20}"), "peak"]
    copies = [kibibytes(run(command, env), "VmHWM") // (64 << 10) for env in ({}, tuned())]
    assert copies == [2, 2]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_without_proc(build, compiler, tmp_path):
    require(os.geteuid() == 0 and shutil.which("unshare"), "hiding /proc needs root")
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$0"']
    for policy in ("auto", "loadbalance"):
        env = tuned(policy, resize=True, HPCTUNE_TRACE=tmp_path)
        assert run([*hidden, build("process.c", compiler)], env) == "before 499500\nafter 499500\n"
    assert trace_in(tmp_path)


def test_damaged_permissions_permit_nothing(build, tmp_path):
    program = build("team.cpp", "g++")
    run([program], tuned(HPCTUNE_TRACE=tmp_path))
    line = trace_in(tmp_path)[0]
    whole = encode({(line["program_id"], line["build_id"], line["offset"]): Permission.FREELY})
    env = tuned("check-one")
    assert run([program], env | {"HPCTUNE_RESIZE": whole}) == "500500 1\n"
    for damaged in (whole[:-1], whole[9:], whole + " all", "x" + whole[1:], "all", "é" * 50_000):
        assert run([program], env | {"HPCTUNE_RESIZE": damaged}) == "500500 2\n"
    assert run([program], env | {"HPCTUNE_RESIZE": whole, "HPCTUNE_POLICY": "?"}) == "500500 2\n"


def test_a_trace_that_cannot_be_written_harms_nothing(build, tmp_path):
    program = build("team.cpp", "g++")
    assert run([program], tuned(HPCTUNE_TRACE="/dev/null/x")) == "500500 2\n"
    env = tuned("loadbalance", HPCTUNE_TRACE=tmp_path)
    assert run(["sh", "-c", 'ulimit -f 0; exec "$0"', program], env) == "500500 2\n"


def test_a_profiler_that_is_preloaded_too_still_sees_regions(build, tmp_path):
    source = tmp_path / "profiler.c"
    source.write_text("""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        void GOMP_parallel(void *code, void *data, unsigned threads, unsigned flags) {
            puts("seen");
            ((__typeof__(&GOMP_parallel))dlsym(RTLD_NEXT, __func__))(code, data, threads, flags);
        }""")
    profiler = build(source, "gcc", "-shared", "-fPIC", openmp=False)
    for order in (f"{profiler}:{LIBRARY}", f"{LIBRARY}:{profiler}"):
        env = tuned("check-one", resize=True) | {"LD_PRELOAD": order}
        assert run([build("team.cpp", "g++")], env) == "seen\n500500 1\n"


@pytest.mark.parametrize("flag", ["-static", "-fsanitize=address"])
def test_static_and_sanitized_programs_run(build, flag):
    command = ["setarch", os.uname().machine, "-R", build("team.cpp", "g++", flag)]
    assert run(command, tuned()) == "500500 2\n"
    assert run(command, tuned() | {"ASAN_OPTIONS": "detect_leaks=0"}) == "500500 2\n"


def test_a_container_with_musl_runs(build):
    assert run([build("host.c", "musl-gcc", openmp=False)], tuned()) == ""


def test_a_container_without_the_library_runs(build):
    require(os.geteuid() == 0 and shutil.which("unshare"), "hiding the library needs root")
    script = 'mount -t tmpfs none "$1" && exec "$0"'
    command = ["unshare", "--mount", "sh", "-c", script, build("team.cpp", "g++"), LIBRARY.parent]
    assert run(command, tuned("check-one", resize=True)) == "500500 2\n"
