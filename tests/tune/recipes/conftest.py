import os
import shlex
from pathlib import Path

import pytest

from hpctune.self_tuning.job import Job
from hpctune.self_tuning.recipes.catalog import GENERAL, find_recipe, locate
from hpctune.self_tuning.recipes.plan import plan_for
from hpctune.spec.campaign import campaign_of
from hpctune.spec.decoding import decode_table
from hpctune.spec.schema import CampaignFile


class Planned:
    """A plan, and the campaign that the engine makes of it."""

    def __init__(self, plan, folder):
        self.plan, self.folder = plan, folder
        self.tables = plan.campaign(lambda each: ["srun", *[str(each)] * bool(each), "{confine}"])
        self.knobs = {name: values[1:] for name, values in self.tables["knobs"].items()}
        self.campaign = campaign_of(decode_table(self.tables, CampaignFile), folder / "x.toml")
        self.space = self.campaign.spaces[0]

    def configurations(self):
        return [self.space.configuration(row) for row in self.space.everything()]

    def trial(self, **knobs):
        values = self.plan.baseline | self.plan.fields | {"confine": ()} | knobs
        return shlex.join(self.campaign.recipe.command.arguments(values))

    def trial_input(self, **knobs):
        return self.campaign.recipe.prepare.arguments(self.plan.baseline | knobs)[-1]

    def real(self, spent=0, **knobs):
        return self.plan.setting(self.plan.baseline | knobs, spent, self.folder)


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Of a line under srun, by default with a task on each of a node's 8 cores."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def planned(line, files=(), env=(), recipe=None, **job):
        for name, text in dict(files).items():
            (tmp_path / name).write_text(text)
        program, *arguments = shlex.split(line)
        job = {"launcher": "srun", "cores": (8,), "is_in_slurm": True, "folder": tmp_path} | job
        job.setdefault("tasks", sum(job["cores"]) if job["launcher"] else 1)
        env = {"PATH": os.environ["PATH"], **dict(env)}
        file = find_recipe(Path(program).name, arguments, recipe) or locate(recipe or GENERAL)
        job = Job(program=program, arguments=tuple(arguments), env=env, **job)
        return Planned(plan_for(file, job), tmp_path)

    return planned
