"""An ordinary user of the test cluster, with no home."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from support import ROOT, Project

NOBODY = 65534
# The best has 2 threads and block 8; with the baseline's block, the best has 3 threads.
CAMPAIGN = r"""
command = "echo cost $(( {block} == 8 ? ({threads} - 2) ** 2 : 5 + ({threads} - 3) ** 2 )) {n}"
shell = true
baseline = { threads = 1, block = 4 }
[knobs]
threads = [1, 2, 3]
block = [4, 8]
[env]
OMP_NUM_THREADS = "{threads}"
GREETING = "it's $(touch x) `a b`"
[[inputs]]
n = 1
[metrics]
cost = 'cost (\S+)'
[goal]
minimize = "cost"
[search]
repeats = 1
"""
_learned = {}  # knowledge bases by campaign, since a hundred tests need the same one


def link_or_copy(source, target):
    """Links take a tenth of the time, but cannot cross file systems."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def install_for_everyone(folder):
    """A copy, since the checkout may lie in a folder that only its owner can enter."""
    pythons = (Path("/usr/bin/python{}.{}".format(*sys.version_info)), Path(sys.executable))
    subprocess.run([next(filter(Path.exists, pythons)), "-m", "venv", "--without-pip", folder])
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.startswith(
            ("__editable__", "mypy", "ruff", "pip", "distutils-", "hypothesis")
        ):
            continue
        if path.is_dir():
            shutil.copytree(path, packages / path.name, copy_function=link_or_copy)
        else:
            link_or_copy(path, packages / path.name)
    shutil.copytree(ROOT / "hpctune", packages / "hpctune")
    for part in ("bin/mpiexec*", "bin/hydra*", "lib/libmpi*", "lib/mpich"):  # of the mpich extra
        for path in Path(sys.prefix).glob(part):
            subprocess.run(["cp", "-a", path, folder / path.relative_to(sys.prefix)], check=True)
    shutil.copy(Path(sys.executable).with_name("hpctune"), folder / "bin")
    script = (ROOT / "hpctune/start.py").read_text()
    (folder / "bin/hpctune-python").write_text(f"#!{folder}/bin/python\n{script}")
    subprocess.run([folder / "bin/python", "-m", "compileall", "-q", packages / "hpctune"])


class User(Project):
    def __init__(self, folder, cluster, site):
        self.cluster, self.site = cluster, site
        self.as_user = [
            *cluster.launcher,
            *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
            *("env", "-u", "XDG_CACHE_HOME", "HOME=/nonexistent", "USER=nobody"),
            f"PATH={site}/bin:/usr/bin:/bin",
        ]
        super().__init__(folder, (*self.as_user, "hpctune"))
        os.chown(folder, NOBODY, NOBODY)
        folder.chmod(0o755)

    def enable_plugin(self, *settings, helper=None):
        words = [f"{self.site}/hpctune.so", f"hpctune={helper or self.site / 'bin/hpctune'}"]
        (self.cluster.folder / "plugstack.conf").write_text(
            " ".join(["optional", *words, *settings]) + "\n"
        )

    def copy_examples(self):
        for name in ("campaigns", "jobscripts"):
            shutil.copytree(ROOT / name, self.folder / name)

    def learn(self, text=CAMPAIGN):
        if text not in _learned:
            self.explore(text)
            _learned[text] = self.kb.read_bytes()
        self.write(text)
        self.kb.write_bytes(_learned[text])
        self.make_read_only()

    def make_read_only(self):
        shutil.rmtree(f"{self.kb}.journal", ignore_errors=True)
        os.chown(self.kb, 0, 0)
        self.kb.chmod(0o444)

    def shell(self, *command, env=None, status=0, input=""):
        done = subprocess.run(
            [*self.as_user, *map(str, command)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done

    def job(self, script, *options, via=("sbatch",), arguments=(), state="COMPLETED", env=None):
        """Submits a script, and returns its output and its messages."""
        self.write(script, "job.sh")
        files = ["--parsable", "--output=job.out", "--error", "job.err"]
        job = self.shell(*via, *files, *options, "job.sh", *arguments, env=env).stdout.strip()
        assert self.cluster.wait_for(job) == state, "\n".join(self.lines("job.err"))
        return self.lines("job.out"), self.lines("job.err")
