"""The wheel, the source archive and a git URL, as a user of a site's installation meets them."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import pytest

from support import ROOT, require

NOBODY = 65534
IS_ROOT = os.getuid() == 0
AS_USER = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] * IS_ROOT
BUNDLED = ("campaigns", "jobscripts", "spank_plugin")


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def user_can(*words):
    return subprocess.run([*AS_USER, *words], capture_output=True).returncode == 0


def clone(folder):
    """A repository of its own, so that it has the changes that are not yet committed."""
    env = {"PATH": os.environ["PATH"]}  # without the user's settings, such as signing
    git = ["git", f"--git-dir={folder}/.git", "-c", "user.name=Test", "-c", "user.email=test"]
    run("git", "init", folder, env=env)
    run(*git, f"--work-tree={ROOT}", "add", ".", cwd=ROOT, env=env)
    run(*git, "commit", "--message=Test", cwd=folder, env=env)
    run(*git, "checkout", ".", cwd=folder, env=env)


def checksums(wheel):
    """Of what is not compiled, since a library may hold the name of the folder it was built in."""
    with zipfile.ZipFile(wheel) as archive:
        return {
            item.filename: None if item.filename.endswith((".so", "/RECORD")) else item.CRC
            for item in archive.infolist()
        }


def install(wheel, prefix):
    """With this environment's dependencies. A folder that a .pth file names has its own .pth files
    ignored, so the editable hpctune stays out."""
    pythons = ("/usr/bin/python{}.{}".format(*sys.version_info), sys.executable)
    python = next((python for python in pythons if user_can("env", python, "-V")), None)
    require(python, "an ordinary user can run no Python of this version")
    run(python, "-m", "venv", "--without-pip", prefix)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    run(*pip, "install", "--no-deps", "--no-index", wheel)
    dependencies = sysconfig.get_path("purelib")
    if not user_can("test", "-r", dependencies):  # in a private checkout
        dependencies = shutil.copytree(dependencies, prefix / "dependencies")
    packages = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    (packages / "dependencies.pth").write_text(f"{dependencies}\n")
    run("chmod", "-R", "a+rX,a-w", prefix)


@pytest.fixture
def public():
    """Unlike tmp_path, other users can enter it."""
    with tempfile.TemporaryDirectory(prefix="hpctune-wheel-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


class User:
    def __init__(self, folder, prefix):
        self.folder, self.prefix = folder, prefix
        folder.mkdir()
        if IS_ROOT:
            os.chown(folder, NOBODY, NOBODY)

    def __call__(self, script):
        env = {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "HOME": str(self.folder)}
        # Beside other tests, threads that spin take many times as long.
        env |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
        return run(*AS_USER, "bash", "-eo", "pipefail", "-c", script, cwd=self.folder, env=env)

    def traced(self):
        files = (self.folder / "trace").glob("*.jsonl")
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def error_in(output):
    return float(re.search(r"^error = (\S+)", output, re.MULTILINE)[1])


def follow_the_tutorial(user):
    text = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert len(blocks) == text.count("```") / 2
    results = {block: user(block) for block in blocks}
    for done in results.values():
        assert "warning" not in done.stderr

    (tuned,) = (done for block, done in results.items() if "bash heat.sh" in block)
    assert "step" in tuned.stderr and "hpctune: tried " in tuned.stderr
    assert (user.folder / "heat.out").read_text().count("step 3000 of 3000") == 1

    before, after = (done for block, done in results.items() if "bash job.sh" in block)
    winner = json.loads(user("hpctune best solver.h5 --json").stdout)
    assert f"sweeps={winner['knobs']['sweeps']}" in after.stderr
    assert error_in(after.stdout) == pytest.approx(winner["metrics"]["error"]["mean"])
    assert error_in(after.stdout) <= 1.01 * error_in(before.stdout)
    assert user.traced()
    assert "hpctune report" in blocks[-1]
    report = (user.folder / "solver.html").read_text()
    assert "omega" in report and "stencil+0x" in report

    (user.folder / "solver.h5").unlink()
    untuned = user("bash job.sh")
    assert error_in(untuned.stdout) == error_in(before.stdout)
    assert untuned.stderr.count("warning") == 1


def tune_the_bundled_stencil(user):
    """The file is edited in place, which also shows that it is writable."""
    done = user("""
        hpctune init --example stencil
        shorter=$(sed 's/^budget = .*/budget = 2\\nrepeats = 1/' stencil.toml)
        echo "$shorter" > stencil.toml
        hpctune campaign run stencil.toml
        HPCTUNE_TRACE=trace hpctune run --strict --kb stencil.h5 --input n=256 --policy auto -- \
            sh -c 'echo "preloads $LD_PRELOAD"; exec "$@"' sh {build_dir}/stencil --size {n}
    """)
    assert f"\npreloads {user.prefix}/" in done.stdout
    assert {line["region"].partition("+")[0] for line in user.traced()} == {"stencil"}


def start_a_job_with_the_modules_of_another_python(user):
    done = user("""
        mkdir modules; echo 'raise SystemExit(1)' > modules/numpy.py
        PYTHONHOME=/nowhere PYTHONPATH=modules hpctune run --strict -- printenv PYTHONHOME
    """)
    assert done.stdout == "/nowhere\n"


def use_the_application_library(user):
    done = user("""
        hpctune init --example pricer
        test -f $(hpctune flags --fortran --compile)
        cc pricer.c $(hpctune flags) -lm -o pricer
        echo paths,antithetic,feature:dates,feature:volatility,metric:error > runs.csv
        echo 500,false,12,0.1,1 >> runs.csv
        hpctune import runs.csv --kb pricer.h5 --minimize error
        ./pricer pricer.h5 1
    """)
    assert " paths 500 price " in done.stdout  # untuned, it takes 32000


def build_the_slurm_plugin(user):
    user("hpctune init --spank-plugin")
    require(Path("/usr/include/slurm/spank.h").exists(), "Slurm's headers are not installed")
    user("make -C spank_plugin")
    assert b"hpctune plugin for Slurm" in (user.folder / "spank_plugin/hpctune.so").read_bytes()


def modes_and_contents(root):
    paths = (path for folder in BUNDLED for path in (root / folder).rglob("*"))
    return {
        path.relative_to(root): (path.stat().st_mode & 0o100, path.read_bytes())
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts and path.name != ".clang-format"
    }


# One test, since each worker would build a shared fixture again.
def test_the_tutorial_and_the_examples_run_from_a_read_only_installation(public):
    require(shutil.which("git"), "git is not installed")
    source, prefix = public / "source", public / "prefix"
    clone(source)
    bundled = modes_and_contents(source)
    (source / "campaigns/stencil.h5").write_text("left by a run")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", public / "dist", source)
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    run(sys.executable, "-m", "pip", "wheel", *offline, "-w", public, f"git+{source.as_uri()}")
    shutil.rmtree(source)

    # pip installs an archive or a URL by way of a wheel, so equal wheels need only one trial.
    (from_archive,), (from_git,) = public.glob("dist/*.whl"), public.glob("*.whl")
    assert "-py3-none-linux_" in from_archive.name
    assert checksums(from_git) == checksums(from_archive)
    install(from_archive, prefix)

    (package,) = prefix.glob("lib/*/site-packages/hpctune")
    assert modes_and_contents(package / "bundled/data") == bundled
    assert len(list(package.rglob("libhpctune*.so"))) == 5
    for steps in (
        follow_the_tutorial,
        tune_the_bundled_stencil,
        start_a_job_with_the_modules_of_another_python,
        use_the_application_library,
        build_the_slurm_plugin,
    ):
        steps(User(public / steps.__name__, prefix))
