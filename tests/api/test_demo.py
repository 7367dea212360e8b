import pytest

import langview
from tests.support.videos import write_take


def test_the_demo_joins_no_workspace_and_writes_over_no_footage(kitchen, tmp_path):
    original = write_take(tmp_path / "project" / "footage" / "take01", views=["cam1"]) / "cam1.mp4"
    before = original.read_bytes()
    for folder in (kitchen, tmp_path / "project"):
        with pytest.raises(langview.InputError, match=r"not the demo's\. Name a new folder"):
            langview.demo(folder)
    assert original.read_bytes() == before and not (kitchen / "footage").exists()
