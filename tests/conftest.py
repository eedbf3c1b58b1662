import os
import signal

import pytest
from hypothesis import settings

pytest.register_assert_rewrite(
    "support", "cluster.jobs", "cluster.user", "threads.tools", "progress.trials"
)

from hpctune.slurm import resources  # noqa: E402

from support import Project  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Under `nohup` or `&` these are ignored, and would be by every command that a test signals.
for number, handler in [
    (signal.SIGINT, signal.default_int_handler),
    (signal.SIGHUP, signal.SIG_DFL),
]:
    signal.signal(number, handler)


@pytest.fixture(autouse=True)
def outside_any_job(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Or numpy's idle threads spin for a quarter of the time that hpctune takes to start.
    monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", "4")
    for name in list(os.environ):
        if name.startswith(("HPCTUNE_", "SLURM_", "SBATCH_", "OMP_", "GOMP_", "KMP_")):
            monkeypatch.delenv(name)
    # A real process stays in one job, so it asks about that only once.
    resources.job_resources.cache_clear()
    resources._job_details.cache_clear()


@pytest.fixture
def passive_threads(monkeypatch):
    """Beside other tests, OpenMP threads that spin take many times as long."""
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    project = Project(folder)
    yield project
    for process in project.started:
        if process.poll() is None:
            process.terminate()
            process.wait(30)
