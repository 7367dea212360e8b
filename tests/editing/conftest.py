import pytest

from tests.support.videos import write_take


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def take(tmp_path):
    return write_take(tmp_path / "take")
