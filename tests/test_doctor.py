from hpctune.doctor import programs
from hpctune.execution import launchers


def test_the_remedy_for_mpi_is_said_once(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_NUM_NODES", raising=False)
    monkeypatch.setattr(programs, "mpi_library", lambda: "MPICH")
    monkeypatch.setattr(launchers, "_mpiexecs", lambda: ["false"])
    finding = programs.check_mpi()
    assert (finding.state, "false -n 2" in finding.detail) == ("warning", True)
    assert finding.remedy not in finding.detail
