import pytest

import langview
from tests.support.here import without_ray
from tests.support.videos import write_take


@pytest.fixture
def kitchen(tmp_path, monkeypatch):
    """A workspace of two takes from `tmp_path / "source"`, whose models run in this process."""
    without_ray(monkeypatch)
    write_take(tmp_path / "source" / "bread", clips=5)
    write_take(tmp_path / "source" / "soup", clips=5, first=5000)
    langview.import_(tmp_path / "source", tmp_path / "work")
    return tmp_path / "work"
