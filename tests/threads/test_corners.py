"""Regions in unusual places: under tight limits, within each other, and while libraries load."""

import os
from itertools import groupby

import pytest

from support import require
from threads.tools import COMPILERS, openblas, run, trace_in, tuned

SHARED = ("-shared", "-fPIC")


@pytest.fixture
def compiled(build, tmp_path):
    def compile_text(name, text, *flags, **options):
        (tmp_path / name).write_text(text)
        return build(tmp_path / name, "gcc", *flags, **options)

    return compile_text


@pytest.mark.parametrize("name", ["stack", "processes", "dlerror", "league"])
def test_a_first_region_behaves_as_without_the_library(build, name):
    require(name != "processes" or os.geteuid() == 0, "becoming another user needs root")
    command = [build("corners.c"), name]
    expected = run(command)
    assert "2\n" in expected
    assert run(command, tuned()) == run(command, tuned("default", resize=True)) == expected


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_smaller_team_lets_no_deeper_one_grow(build, compiler):
    command, levels = [build("corners.c", compiler), "levels"], {"OMP_MAX_ACTIVE_LEVELS": "2"}
    assert run(command, tuned("check-one", resize=True, **levels)) == run(command, levels) == "1\n"


def test_openblas_within_a_region_that_shrinks(build, tmp_path):
    program = build("multiply.c", "gcc", *openblas())
    assert run([program], tuned("check-one", resize=True, HPCTUNE_TRACE=tmp_path)) == "2400\n"
    own = [line["threads"] for line in trace_in(tmp_path) if line["path"] == program]
    assert [threads for threads, _ in groupby(own)] == [1, 2]  # a change of waiting adds a line


def test_a_constructor_that_waits_for_another_threads_region(build, compiled):
    source = """
        #include <pthread.h>
        #include <stdio.h>
        static void *count(void *size) {
            #pragma omp parallel
            __atomic_fetch_add((int *)size, 1, __ATOMIC_RELAXED);
            return 0;
        }
        __attribute__((constructor)) static void on_loading(void) {
            pthread_t thread;
            int size = 0;
            pthread_create(&thread, 0, count, &size);
            pthread_join(thread, 0);
            printf("%d\\n", size);
        }"""
    command = [build("host.c", openmp=False), f"now:{compiled('eager.c', source, *SHARED)}"]
    assert run(command, tuned(), timeout=20) == "2\n"


def test_a_region_whose_loop_is_in_another_library(build, compiled):
    loop = """
        void count_into(long *done) {
            #pragma omp for
            for (int i = 0; i < 100; i++) __atomic_fetch_add(done, 1, __ATOMIC_RELAXED);
        }"""
    region = """
        int last_team;
        void count_into(long *);
        long count_items(void) {
            long done = 0;
            #pragma omp parallel
            count_into(&done);
            return done;
        }"""
    plugin = compiled("region.c", region, *SHARED, compiled("loop.c", loop, *SHARED))
    steps = [f"now:{plugin}", f"global:{build('plugin.c', 'clang', *SHARED)}", "call:0"]
    assert run([build("host.c", openmp=False), *steps], tuned()) == "100 0\n"


def test_a_program_that_only_probes_for_openmp(compiled):
    source = """
        #include <stdio.h>
        void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned) __attribute__((weak));
        static void body(void *text) { puts(text); }
        int main(void) { GOMP_parallel ? GOMP_parallel(body, "once", 0, 0) : body("once"); }"""
    assert run([compiled("probe.c", source, openmp=False)], tuned()) == "once\n"
