"""Runtimes that arrive by dlopen, under other names, and side by side."""

import shutil
from pathlib import Path

import pytest

from threads.tools import COMPILERS, ON_TWO_CPUS, busy, run, trace_in, tuned

SHARED = ("-shared", "-fPIC")


@pytest.fixture
def check(build, tmp_path):
    """Each call must count its items once, with a full team and with a resized one."""

    def check_steps(steps, items):
        command = [build("host.c", openmp=False), *steps]
        full, one = ("".join(f"{count} {team}\n" for count in items) for team in (2, 1))
        assert run(command) == full
        assert run(command, tuned(HPCTUNE_TRACE=tmp_path / "trace")) == full
        assert run(command, tuned("check-one", resize=True)) == one
        lines = trace_in(tmp_path / "trace")
        assert "fixed" not in {line["waiting"] for line in lines}
        return lines

    return check_steps


@pytest.fixture(scope="module")
def renamed(build):
    """A plugin with a copy of libgomp under another name, as in a wheel."""
    original = Path(run(["gcc", "-print-file-name=libgomp.so.1"]).strip())
    copy = build.folder / "libcopy.so.1"
    copy.write_bytes(original.read_bytes().replace(b"libgomp.so.1\0", b"libcopy.so.1\0"))
    plugin = build.folder / "renamed.so"
    content = Path(build("plugin.c", "gcc", *SHARED, "-Wl,-rpath,$ORIGIN")).read_bytes()
    plugin.write_bytes(content.replace(b"libgomp.so.1\0", b"libcopy.so.1\0"))
    return plugin


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("mode", ["now", "lazy", "global"])
def test_dlopen(build, check, compiler, mode):
    check([f"{mode}:{build('plugin.c', compiler, *SHARED)}", "call:0"], [1000])


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_region_in_a_constructor(build, check, compiler):
    check([f"now:{build('plugin.c', compiler, *SHARED, '-DEAGER')}", "call:0"], [1000])


@pytest.mark.parametrize("mode", ["now", "lazy"])
def test_three_runtimes_side_by_side(build, check, renamed, mode):
    plugins = [build("plugin.c", "gcc", *SHARED), build("plugin.c", "clang", *SHARED), renamed]
    steps = [f"{mode}:{plugin}" for plugin in plugins] + [f"call:{n}" for n in (2, 1, 0, 2)]
    assert len({line["region"] for line in check(steps, [1000] * 4)}) == 3


@pytest.mark.parametrize("compiler", COMPILERS)
def test_another_runtime_joins_the_global_scope_later(build, check, renamed, compiler):
    later = build("plugin.c", compiler, *SHARED, "-Wl,-Bsymbolic")
    check([f"now:{renamed}", f"global:{later}", "call:0", "call:1"], [1000] * 2)


def test_a_library_that_leaves_the_runtime_to_its_user(build, check, renamed, tmp_path):
    """Its calls go to the runtime of the library that was opened, not to one loaded before."""
    run(
        ["gcc", "-fopenmp", "-fPIC", "-c", Path(__file__).parent / "programs/plugin.c"],
        cwd=tmp_path,
    )
    run(["gcc", "-shared", "plugin.o", "-o", "libinner.so"], cwd=tmp_path)
    linking = ["-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", "-linner", "-lgomp"]
    run(["gcc", "-shared", *linking, "-o", "outer.so"], cwd=tmp_path)
    check([f"now:{renamed}", f"lazy:{tmp_path / 'outer.so'}", "call:1", "call:0"], [1000] * 2)


def test_a_library_that_replaces_another_at_its_address(build, check, renamed, tmp_path):
    first = shutil.copy(build("plugin.c", "gcc", *SHARED, "-Wl,-rpath,$ORIGIN"), tmp_path / "a.so")
    runtimes = ["now:libgomp.so.1", f"now:{renamed.with_name('libcopy.so.1')}"]
    steps = [f"now:{first}", "call:2", "close:2", f"now:{renamed}", "call:3", "close:3"]
    lines = check([*runtimes, *steps, f"now:{first}", "call:4"], [1000] * 3)
    assert {Path(line["path"]).name for line in lines} == {"a.so", "renamed.so"}


@pytest.mark.parametrize("mode", ["now", "lazy"])
def test_counted_barriers_stay_with_their_own_runtime(build, renamed, mode):
    """Under load. Another runtime's barrier would not hold the team, and items would be missed."""
    plugins = [build("plugin.c", "gcc", *SHARED), build("plugin.c", "clang", *SHARED), renamed]
    calls = [f"call:{n}" for n in range(3) for _ in range(5000)] * 2
    command = [build("host.c", openmp=False), *(f"{mode}:{path}" for path in plugins), *calls]
    with busy():
        assert set(run([*ON_TWO_CPUS, *command], tuned()).splitlines()) == {"1000 2"}


def test_a_child_forked_while_barriers_are_redirected_can_load_libraries(build):
    program = build("forking.c", "gcc", "-rdynamic", "-Wl,-z,relro,-z,now")
    with busy():
        assert run([*ON_TWO_CPUS, program], tuned()) == "the child ended with status 0\n"


def test_a_library_that_is_being_loaded_again_is_left_alone(build):
    library = build("reopening.c", "gcc", *SHARED, "-DLIBRARY", "-Wl,-z,relro,-z,now")
    with busy():
        assert run([*ON_TWO_CPUS, build("reopening.c", "gcc", "-rdynamic"), library], tuned()) == ""
