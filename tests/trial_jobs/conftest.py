import logging
import subprocess

import pytest
from trial_jobs.simulated_slurm import SimulatedPool, SimulatedSlurm

from hpctune.campaign.jobs import job_limit
from hpctune.campaign.trial_jobs import scheduling, worker
from hpctune.slurm.commands import Commands


@pytest.fixture
def slurm(project, monkeypatch, caplog):
    slurm = SimulatedSlurm(subprocess.run)
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(subprocess, "run", slurm.answer)
    monkeypatch.setattr(job_limit, "backend", Commands)
    monkeypatch.setattr(worker, "can_start_step", lambda *_: True)
    monkeypatch.setattr(scheduling, "_RETRY_PAUSES", (0, 0))
    caplog.set_level(logging.INFO, "hpctune")
    return slurm


@pytest.fixture
def pool(monkeypatch):
    """By Amdahl's law, 2, 4 and 8 nodes have efficiencies of 90%, 75% and 56%."""
    pool = SimulatedPool(lambda nodes, a=0: 1 + 8 / nodes + a)
    monkeypatch.setattr(worker, "LocalPool", lambda *_: pool)
    return pool
