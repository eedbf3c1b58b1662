"""Answers Slurm's commands for eight nodes, and runs each job in this process when told to."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from unittest import mock

from click.testing import CliRunner

from hpctune.campaign.start import HPCTUNE
from hpctune.cli import hpctune as command_line
from hpctune.execution.trial import Outcome

TOO_MANY = "QOSMaxSubmitJobPerUserLimit"


def hpctune(*words):
    return CliRunner().invoke(command_line, list(map(str, words)), catch_exceptions=False).stdout


def status(kb="app.h5"):
    return json.loads(hpctune("campaign", "status", kb, "--json"))


class SimulatedPool:
    """`law` gives a trial's seconds from its values, or None for a failure."""

    def __init__(self, law):
        self.law, self.trials = law, []

    def start(self, _, trial):
        self.trials.append(trial.knobs | trial.input)

    def wait(self, _):
        if (seconds := self.law(**self.trials[-1])) is None:
            return 0, Outcome(status="failed", reason="no input file")
        return 0, Outcome(status="ok", metrics={"time": float(seconds)})

    def cut(self, *_):
        pass

    def close(self):
        pass


@dataclass
class Job:
    id: str
    options: dict[str, str]
    words: list[str]
    state: str = "PENDING"

    @property
    def nodes(self):
        return int(self.options.get("--nodes", 1))

    @property
    def awaited(self):
        return self.options.get("--dependency", "").split(":")[1:]


class SimulatedSlurm:
    def __init__(self, run):
        self._run, self.jobs = run, {}
        self.limits = "MaxTime=UNLIMITED"
        self.refusal = lambda job: ""
        self.reason = lambda job: "Priority"
        self.ran = []

    @property
    def queued(self):
        return [job for job in self.jobs.values() if job.state in ("PENDING", "RUNNING")]

    @property
    def ready(self):
        ids = {job.id for job in self.queued}
        return [job for job in self.queued if not ids.intersection(job.awaited)]

    def run(self, job):
        count = str(job.nodes)
        variables = {
            "SLURM_JOB_ID": job.id,
            "SLURM_JOB_NUM_NODES": count,
            "SLURM_JOB_NODELIST": ",".join(f"n{at}" for at in range(job.nodes)),
            "SLURM_JOB_CPUS_PER_NODE": f"2(x{count})",
        }
        job.state = "RUNNING"
        self.ran.append(job)
        try:
            with mock.patch.dict(os.environ, variables):
                hpctune(*job.words)
        finally:
            job.state = "COMPLETED" if job.state == "RUNNING" else job.state

    def run_all(self):
        while self.queued:
            assert len(self.ran) < 40
            self.run(self.ready[0])

    def answer(self, command, **options):
        """Stands in for `subprocess.run`."""
        name, *words = map(str, command)
        if name not in ("sbatch", "squeue", "scancel", "scontrol", "sinfo"):
            return self._run(command, **options)
        named = dict(word.partition("=")[::2] for word in words)
        if name != "sbatch":
            output = getattr(self, f"_{name}")(words, named)
            return subprocess.CompletedProcess(command, 0, output, "")
        script = shlex.split(options["input"].partition("exec ")[2])
        job = Job(str(len(self.jobs) + 1), named, script[len(HPCTUNE) :])
        if refusal := self.refusal(job):
            return subprocess.CompletedProcess(command, 1, "", f"sbatch: error: {refusal}\n")
        self.jobs[job.id] = job
        return subprocess.CompletedProcess(command, 0, f"{job.id}\n", "")

    def _squeue(self, words, named):
        jobs = [self.jobs[id] for id in named["--jobs"].split(",")]
        if "--Format" in named:
            return "{0.id}|{0.id}|N/A|{0.state}|UNLIMITED|N/A|1|1|N/A|None\n".format(*jobs)
        return "".join(f"{job.id}|{job.state}|{job.nodes}|{self.reason(job)}\n" for job in jobs)

    def _scancel(self, words, named):
        for job in (job for job in self.queued if job.id in words):
            job.state = "CANCELLED"
        return ""

    def _scontrol(self, words, named):
        if "partition" in words:
            return f"PartitionName=main Default=YES {self.limits}\n"
        if words[0] == "requeue":
            self.jobs[words[1]].state = "PENDING"
        return words[-1].replace(",", "\n") if "hostnames" in words else ""

    def _sinfo(self, words, named):
        return "8 2 4000 (null)\n"
