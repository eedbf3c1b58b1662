import pytest

from hpctune.execution import energy


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    """In place of this machine's, which may have counters."""
    monkeypatch.setenv("HPCTUNE_SYSFS", str(tmp_path / "sys"))
    energy._source_in.cache_clear()
    yield tmp_path / "sys"
    energy._source_in.cache_clear()
