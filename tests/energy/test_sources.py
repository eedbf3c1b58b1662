"""Reading each source of energy."""

import time
from types import SimpleNamespace

import pytest
from energy.sysfs import cray, powercap

from hpctune.doctor.energy import check_energy_source
from hpctune.execution import energy
from hpctune.execution.processes import energy_counters
from hpctune.execution.processes.energy_counters import NoEnergy, TaskEnergy, find_counters
from hpctune.slurm import energy as accounting
from hpctune.slurm.backend import Unanswered

from support import wait_until

# As Slurm 24.11 shows them.
SETTINGS = {
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "AcctGatherEnergyType": "acct_gather_energy/pm_counters",
    "JobAcctGatherFrequency": "30",
    "JobAcctGatherType": "jobacct_gather/linux",
}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(energy_counters, "time", clock)
    return clock


def test_powercap_sums_packages_and_memory_through_many_wraps(sysfs, clock):
    powercap(sysfs)
    task = TaskEnergy()
    for count in range(1, 31):
        clock.now += 20
        powercap(sysfs, 10_000 * count)
        task.poll()
    assert task.used() == (4 * 300_000, 600)


def test_a_thread_keeps_count_of_wraps(sysfs, monkeypatch):
    powercap(sysfs)
    monkeypatch.setattr(energy, "POLL_SECONDS", 0.01)
    first = (source := energy.energy_source()).read()
    for joules in (40_000, 80_000, 120_000):
        with source._lock:
            powercap(sysfs, joules)
            written = time.monotonic()
        wait_until(lambda written=written: source._source._read_at > written)
    assert source.since(first)[0] == 4 * 120_000


@pytest.mark.parametrize("stamp", ["", " 1679489427538236 us"], ids=["XC", "EX"])
def test_crays_counter_comes_first_since_it_has_the_whole_node(sysfs, clock, stamp):
    powercap(sysfs)
    cray(sysfs, stamp=stamp)
    task, clock.now = TaskEnergy(), 3.0
    cray(sysfs, 1236, stamp=stamp)
    assert task.used() == (1236, 3.0)


@pytest.mark.parametrize(
    "source, seconds, change, reason",
    [
        (powercap, 100, {"joules": 100}, "lost count"),
        (powercap, 0.005, {"joules": 1}, "under 0.01 s"),
        (cray, 5, {"joules": 100, "startup": 7}, "lost count"),
        (cray, 5, {"joules": -100}, "lost count"),
        (cray, 0.5, {"joules": 100}, "under 1 s"),
        (cray, 5, {}, "counted nothing"),
    ],
)
def test_a_doubtful_reading_is_no_number(sysfs, clock, source, seconds, change, reason):
    source(sysfs)
    task, clock.now = TaskEnergy(), seconds
    source(sysfs, **change)
    assert reason in task.used()


@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b"-5 J", b"N/A", "²".encode()])
def test_a_counter_that_is_no_number_is_named(sysfs, content):
    cray(sysfs)
    (sysfs / "cray/pm_counters/energy").write_bytes(content)
    with pytest.raises(NoEnergy, match=r"pm_counters/energy has .* in place of a number"):
        find_counters()


def test_doctor_says_why_each_source_is_missing(sysfs, monkeypatch):
    def as_user(path, mode):
        if path.endswith("energy_uj"):
            raise PermissionError
        return open(path, mode)  # noqa: PTH123

    powercap(sysfs)
    with monkeypatch.context() as patch:
        patch.setattr(energy_counters, "open", as_user, raising=False)
        finding = check_energy_source()
    assert finding.state == "absent"
    for reason in ("no /", "pm_counters", "may not read", "energy_uj", "only within a job"):
        assert reason in finding.detail
    assert check_energy_source().detail.startswith("powercap can measure")


def test_slurms_settings_say_how_fresh_a_reading_is():
    assert accounting.energy_period(SETTINGS) == 0.1
    ipmi = {"AcctGatherEnergyType": "acct_gather_energy/gpu,acct_gather_energy/ipmi"}
    assert accounting.energy_period(SETTINGS | ipmi | {"JobAcctGatherFrequency": "energy=5"}) == 5
    for none in ("(null)", "acct_gather_energy/none"):
        with pytest.raises(Unanswered, match="no AcctGatherEnergyType"):
            accounting.energy_period(SETTINGS | {"AcctGatherEnergyType": none})


def test_sacct_is_asked_until_all_steps_have_ended(monkeypatch):
    ended = "1|Unknown|\n1.0|1798687390|1217\n"
    answers = [f"{ended}1.1|Unknown|0\n", f"{ended}1.1|1798687399|354\n11.1|1798687399|9\n"]
    monkeypatch.setattr(accounting, "ask", lambda *_: answers.pop(0))
    monkeypatch.setattr(accounting, "_PAUSE", 0)
    assert accounting.joules_of_ended("1", {0, 1}) == 1571


@pytest.mark.parametrize("printed", ["", "\n", "18446744073709551614\n"])
def test_slurms_marks_for_no_value_are_no_energy(monkeypatch, printed):
    monkeypatch.setattr(accounting, "ask", lambda *_: printed)
    with pytest.raises(Unanswered, match=r"no energy for step 1\.batch"):
        accounting.joules_so_far("1", "batch")
