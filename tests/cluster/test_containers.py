"""Tuned programs under Apptainer, in images that hold only a few of this machine's files."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import require
from threads.tools import some_models, store_models, trace_in
from tune import stepping

PROGRAM = Path(__file__).with_name("in_container.c")
# Apptainer binds /tmp, where hpctune is installed for the tests.
APPTAINER = ["apptainer", "exec", "--no-mount", "tmp"]
PRELOADED = ["--policy", "auto"]
TUNED = "team=3 OMP_NUM_THREADS=3 HPCTUNE_KNOB_threads=3 libhpctune_threads.so"
REPORT = ["report", "OMP_NUM_THREADS", "HPCTUNE_KNOB_threads"]


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def copy_into(image, path):
    (image / path[1:]).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, image / path[1:])


@pytest.fixture(scope="session")
def apptainer():
    found = shutil.which("apptainer")
    require(found, "Apptainer is not installed")
    return Path(found).resolve()


@pytest.fixture(scope="session")
def images(apptainer):
    """`plain` has neither libdl.so.2 nor libpthread.so.0. `preset` sets variables of its own."""
    with tempfile.TemporaryDirectory(prefix="images-", dir="/tmp") as name:
        folder, files = Path(name), Path(name, "files")
        folder.chmod(0o755)
        (files / "bin").mkdir(parents=True)
        output_of("gcc", "-fopenmp", PROGRAM, "-o", files / "bin/report")
        output_of("gcc", "-fopenmp", "-static", PROGRAM, "-o", files / "bin/static")
        output_of("gcc", "-shared", "-xc", "/dev/null", "-o", files / "libimage.so")
        for program in ("/bin/sh", "/usr/bin/env"):
            copy_into(files, program)
        for library in re.findall(r"(/\S+) \(", output_of("ldd", files / "bin/report", "/bin/sh")):
            copy_into(files, library)
        (files / "etc").mkdir()
        for file in ("passwd", "group"):
            (files / "etc" / file).touch()
        assert not [*files.rglob("libdl*"), *files.rglob("libpthread*")]
        for image in ("plain", "preset"):
            output_of(apptainer, "build", "--sandbox", folder / image, files)
        (folder / "preset/.singularity.d/env/90-environment.sh").write_text(
            "export OMP_NUM_THREADS=7 LD_PRELOAD=/libimage.so\n"
        )
        yield folder


@pytest.fixture
def user(user, apptainer, images):
    user.as_user.append(f"PATH={user.site}/bin:/usr/bin:/bin:{apptainer.parent}")
    user.hpctune = (*user.as_user, "hpctune")
    for image in ("plain", "preset"):
        (user.folder / image).symlink_to(images / image)
    return user


def noise(stderr):
    """Apart from hpctune's note, and Apptainer's on a user who has no home."""
    expected = r"hpctune: (applied|thread policy)|.*/nonexistent"
    return [line for line in stderr.splitlines() if not re.match(expected, line)]


def run_quietly(user, *arguments, **options):
    done = user("run", *arguments, **options)
    assert not noise(done.stderr)
    return done.stdout.strip()


def test_a_command_is_tuned_whatever_the_container_keeps_out(user):
    user.learn()
    tuning = ["--strict", "--kb", user.kb, *PRELOADED, "--"]
    for options in ([], ["--cleanenv"], ["--containall"], ["--compat"]):
        assert run_quietly(user, *tuning, *APPTAINER, *options, "plain", *REPORT) == TUNED
    assert run_quietly(user, *tuning, "singularity", *APPTAINER[1:], "plain", *REPORT) == TUNED
    assert run_quietly(user, *tuning, *APPTAINER, "preset", *REPORT) == TUNED.replace(
        " libhpctune", " libimage.so libhpctune"
    )
    static = run_quietly(user, *tuning, *APPTAINER, "--cleanenv", "plain", "static", *REPORT[1:])
    assert static == TUNED.removesuffix(" libhpctune_threads.so")
    # Apptainer would run this value's commands if it were forwarded.
    greeting = run_quietly(user, *tuning, *APPTAINER, "plain", "report", "GREETING")
    assert "GREETING=it's $(touch x) `a b`" in greeting


def test_only_the_library_is_bound(user):
    script = f"test -e {user.site} || echo /.singularity.d/libs/*"
    seen = run_quietly(user, "--", *APPTAINER, "plain", "sh", "-c", script)
    assert seen == "/.singularity.d/libs/libhpctune_threads.so"


@pytest.mark.parametrize("route", ["plugin", "wrapper"])
def test_a_whole_job_is_tuned(user, route):
    user.learn()
    library = shutil.copy(user.folder / "plain/libimage.so", user.folder / "libown.so")
    command = " ".join([*APPTAINER, "--cleanenv", "plain", *REPORT])
    script = f"#!/bin/bash\n{command}\nsrun {command}\n"
    via = ("hpctune", "sbatch", "--kb", "app.h5", *PRELOADED, "--")
    if route == "plugin":
        user.enable_plugin()
        via = ("sbatch", "--hpctune=app.h5", "--hpctune-policy=auto")
    own = {"APPTAINER_CONTAINLIBS": str(library), "APPTAINERENV_LD_PRELOAD": library.name}
    for env, expected in (({}, TUNED), (own, TUNED.replace(" libhp", " libown.so libhp"))):
        output, messages = user.job(script, "--nodes=2", via=via, env=env)
        assert output == [expected] * 3
        assert not noise("\n".join(messages))


def test_a_campaign_and_its_build_run_in_the_container(user):
    command = f"{' '.join(APPTAINER)} --containall --bind {{build_dir}} plain {{build_dir}}/report"
    shutil.copy(PROGRAM, user.folder)
    user.explore(f"""
        build = "gcc -fopenmp {PROGRAM.name} -o {{build_dir}}/report"
        command = "{command}"
        [knobs]
        threads = [1, 3]
        [env]
        OMP_NUM_THREADS = "{{threads}}"
        [metrics]
        team = 'team=(\\d+)'
        [goal]
        maximize = "team"
        [search]
        repeats = 1
    """)
    assert {observation["metrics"]["team"] for observation in user.observations()} == {1, 3}
    assert run_quietly(user, "--kb", user.kb, "--", *command.split()) == "team=3"


def test_permissions_and_experts_reach_the_library(user):
    container = ["apptainer", "exec", "--containall", "--bind", "/tmp", "plain"]
    command = [*container, "sh", "-c", "report >/dev/null; echo done"]
    env = {"APPTAINERENV_OMP_NUM_THREADS": "2"}
    user("threads", "check", "--kb", user.kb, "--", *command, env=env)
    store_models(user.kb, some_models())
    env["HPCTUNE_TRACE"] = "trace"
    run_quietly(user, "--kb", user.kb, "--policy", "mixture", "--", *command, env=env)
    (decision, *_) = trace_in(user.folder / "trace")
    assert decision["expert"].startswith(("scaling", "flat"))
    seen = run_quietly(user, "--kb", user.kb, "--", *container, "report", "HPCTUNE_RESIZE")
    assert f"@{decision['program_id']}:{decision['build_id']} ~{decision['offset']:x}" in seen


def test_the_users_own_settings_stay(user):
    user.learn()
    tuning = ["run", "--kb", user.kb, *PRELOADED, "--", *APPTAINER]
    for name in ("APPTAINERENV_OMP_NUM_THREADS", "SINGULARITYENV_OMP_NUM_THREADS"):
        done = user(*tuning, "plain", "report", env={name: "5"})
        assert done.stdout.startswith("team=5")
        assert f"a container gets {name}=5 instead of the tuned OMP_NUM_THREADS=3" in done.stderr
    done = user(*tuning, "--env=A=1,OMP_NUM_THREADS=6", "plain", "report")
    assert done.stdout.startswith("team=6")
    assert "warning: --env OMP_NUM_THREADS=6 overrides the tuned value" in done.stderr
    done = user(*tuning, "plain", "report", env={"LD_PRELOAD": "libm.so.6"})
    assert "the container does not preload libm.so.6" in done.stderr
    listing = ["plain", "sh", "-c", "echo /mnt/bin/env*"]
    assert "/mnt/bin/env" in user(*tuning, *listing, env={"APPTAINER_BIND": "/usr:/mnt"}).stdout


def test_an_inner_command_overrules_the_outer(user):
    inner = ["hpctune", "run", "--policy", "off", "--", *APPTAINER, "--cleanenv", "plain"]
    seen = run_quietly(user, "--resize", "--", *inner, "report", "HPCTUNE_POLICY", "HPCTUNE_RESIZE")
    assert "HPCTUNE_POLICY=off HPCTUNE_RESIZE= " in seen


def test_a_job_tunes_a_program_in_a_container(user):
    """Only a variable makes it faster, and each run appends to a file."""
    (folder := user.folder / "bin").mkdir()
    env = stepping.install(folder) | {"XDG_DATA_HOME": str(user.folder / "data"), "MODES": "none"}
    env |= {f"APPTAINERENV_{name}": env[name] for name in ["REAL_STEPS"]}
    script = f"""
        #!/bin/bash
        #SBATCH --nodes=2 --ntasks-per-node=2 --time=24:00:00
        export OMP_NUM_THREADS=1
        srun apptainer exec --cleanenv plain bin/stepper {stepping.HOURS}
    """
    _, messages = user.job(script, via=("hpctune", "sbatch", "--tune", "--"), env=env)
    assert any("layout=2x2 won" in line for line in messages), messages
    assert [run.split()[-1] for run in user.lines("runs.log")] == ["2", "2"]
