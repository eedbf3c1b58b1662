import pytest

from interop.conftest import User


class Asker(User):
    def advice(self, *options):
        return self.json("advise", "app.h5", *options)

    def has_measured(self, times, memory=None):
        """`times` has one time or several for each number of nodes."""
        rows = ["nodes,metric:time" + ",metric:node_memory" * bool(memory)]
        for nodes, each in times.items():
            for time in each if isinstance(each, list) else [each]:
                rows.append(f"{nodes},{time}" + f",{(memory or 0) / nodes}" * bool(memory))
        self.imports("\n".join(rows))


@pytest.fixture
def user(project, monkeypatch):
    """On a machine without Slurm."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PATH", str(project.folder))
    return Asker(project.folder)
