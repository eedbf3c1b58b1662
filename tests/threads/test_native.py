"""The library itself: what it asks of a process, and its own tests under the sanitizers."""

import graphlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hpctune.launch.request import LEARNED_POLICIES
from hpctune.launch.threads.preload import LIBRARY

from support import ROOT, require
from threads.tools import POLICIES, guided, run, some_models, trace_in, tuned

NATIVE, TESTS = LIBRARY.parent, Path(__file__).parent / "native"
# Older sanitizers cannot lay out their memory under a newer kernel's randomisation.
UNRANDOMISED = ["setarch", os.uname().machine, "-R"]
SANITIZERS = ["address,undefined", "thread"]
SENSING = ["estimator", "contention", "load", "peers", "quota", "tasks", "files", "loadbalance"]


def flags_for(sanitizer):
    return [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", "-Werror", "-g", "-O1"]


def compile_c(sanitizer, output, *arguments):
    command = ["gcc", "-D_GNU_SOURCE", "-Wall", f"-I{NATIVE}", *flags_for(sanitizer), *arguments]
    subprocess.run([*command, "-o", output, "-lm"], check=True)
    return output


@pytest.fixture(scope="module", params=SANITIZERS)
def sanitized(request, tmp_path_factory):
    library = tmp_path_factory.mktemp("sanitized") / LIBRARY.name
    extra = " ".join(flags_for(request.param))
    subprocess.run(["make", "-sC", NATIVE, f"OUTPUT={library}", f"EXTRA={extra}"], check=True)
    return request.param, library


@pytest.mark.parametrize("sanitizer", SANITIZERS)
@pytest.mark.parametrize(
    ("test", "sources"),
    [
        ("policies", ["policies/*.c"]),
        ("thesis", ["policies/*.c"]),
        ("sensing", [f"*/{name}.c" for name in SENSING]),
        ("wait_probe", ["sensing/wait_probe.c"]),
        ("wait_choice", ["sensing/wait_*.c", "runtime/waiting.c"]),
        ("placement", ["runtime/placement.c"]),
    ],
    ids=["policies", "thesis", "sensing", "wait_probe", "wait_choice", "placement"],
)
def test_parts(test, sources, sanitizer, tmp_path):
    paths = [path for pattern in sources for path in NATIVE.glob(pattern)]
    program = compile_c(sanitizer, tmp_path / test, TESTS / f"{test}.c", *paths)
    assert run([*UNRANDOMISED, program], cwd=tmp_path) == ""


def test_many_threads_at_once(sanitized, tmp_path):
    sanitizer, library = sanitized
    runtime = tmp_path / "libruntime.so"
    compile_c(sanitizer, runtime, "-shared", "-fPIC", TESTS / "runtime.c")
    linking = ["-Wl,--no-as-needed", library, runtime]
    program = compile_c(sanitizer, tmp_path / "stress", TESTS / "stress.c", *linking)
    for policy in [*POLICIES, "check-changing"]:
        env = tuned(policy, resize=True, HPCTUNE_TRACE=tmp_path / policy) | {"LD_PRELOAD": ""}
        run([*UNRANDOMISED, program], env)
    for policy in ("auto", *LEARNED_POLICIES):
        run([*UNRANDOMISED, program], guided(policy, some_models()) | {"LD_PRELOAD": ""})
    lines = trace_in(tmp_path / "check-changing")
    assert {line["threads"] for line in lines} == {1, 2, 3, 4}
    assert "fixed" not in {line["waiting"] for line in lines}


# The thread sanitizer cannot see libgomp's barriers, and so reports races that are none.
@pytest.mark.parametrize("sanitized", SANITIZERS[:1], indirect=True)
def test_real_runtimes_under_the_address_sanitizer(sanitized, build, tmp_path):
    _, library = sanitized
    asan = run(["gcc", "-print-file-name=libasan.so"]).strip()
    plugin = build("plugin.c", "gcc", "-shared", "-fPIC")
    env = tuned("check-changing", resize=True, HPCTUNE_TRACE=tmp_path)
    env |= {"LD_PRELOAD": "", "ASAN_OPTIONS": "detect_leaks=0"}
    # libgomp stays loaded, since its waiting threads would crash without their code.
    host = [build("host.c", openmp=False), "now:libgomp.so.1", f"now:{plugin}", "call:1", "close:1"]
    for command in ([build("constructs.c")], [build("constructs.c", "clang")], host):
        assert run([*UNRANDOMISED, "env", f"LD_PRELOAD={asan}:{library}", *command], env)
    assert len({line["pid"] for line in trace_in(tmp_path)}) == 3


def symbols(*options):
    require(shutil.which("nm"), "binutils is not installed")
    return [line.split()[-1] for line in run(["nm", "-D", *options, LIBRARY]).splitlines()]


def test_needs_only_the_libc_of_glibc_2_12():
    oldest = (2, 12) if os.uname().machine == "x86_64" else (2, 17)  # the first for aarch64
    versions = re.findall(r"Name: GLIBC_(\S+)", run(["readelf", "-V", LIBRARY]))
    assert versions
    assert max(tuple(map(int, version.split("."))) for version in versions) <= oldest
    needed = re.findall(r"NEEDED.*\[(.*)\]", run(["readelf", "-d", LIBRARY]))
    assert {name for name in needed if not name.startswith("ld-")} == {"libc.so.6"}


@pytest.mark.parametrize("package", ["threads", "app"])
def test_no_files_call_each_other(package, tmp_path):
    require(shutil.which("nm"), "binutils is not installed")
    folder, defined_in, used = ROOT / "hpctune" / package / "native", {}, {}
    for source in folder.rglob("*.c"):
        run(["gcc", "-c", "-D_GNU_SOURCE", f"-iquote{folder}", source, "-o", tmp_path / "file.o"])
        listed = [line.split()[-2:] for line in run(["nm", "-g", tmp_path / "file.o"]).splitlines()]
        defined_in |= {name: source for kind, name in listed if kind != "U"}
        used[source] = {name for kind, name in listed if kind == "U"}
    graph = {file: {defined_in[name] for name in used[file] & defined_in.keys()} for file in used}
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which names the files


def test_exports_only_its_hooks():
    hooks = ("GOMP_parallel", "__kmpc_fork_call", "__kmpc_push_num_threads")
    others = {name for name in symbols("--defined-only") if not name.startswith(hooks)}
    assert others == {"dlclose", "__asan_default_options"}


def test_does_nothing_in_a_process_without_openmp(tmp_path):
    env = tuned("loadbalance", HPCTUNE_TRACE=tmp_path / "trace")
    status = run(["cat", "/proc/self/maps", "/proc/self/status"], env)
    assert LIBRARY.name in status
    assert re.search(r"Threads:\s+1\n", status)
    assert not re.search("libg?omp", status)
    assert not (tmp_path / "trace").exists()
