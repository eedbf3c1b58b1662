import pytest

from progress.trials import compiled


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    return compiled("job.c", tmp_path_factory.mktemp("job") / "job")
