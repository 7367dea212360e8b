"""Import from a real S3 server."""

import numpy as np
import pytest

import langview
from langview.io import Location
from langview.video.frames import read_frames
from langview.workspace import Workspace
from tests.support.datasets import write_ego_exo4d, write_lemma
from tests.support.videos import write_take

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("write", [write_take, write_ego_exo4d, write_lemma])
def test_a_bucket_gives_the_same_takes_and_frames_as_a_disk(prefix, tmp_path, write):
    disk = Location.of(write(tmp_path / "footage"))
    disk.copy_to(prefix / "footage")
    langview.import_(disk, tmp_path / "work")
    langview.import_(prefix / "footage", prefix / "work")
    assert langview.import_(prefix / "footage", prefix / "work").changed == 0

    pairs = list(zip(Workspace.open(tmp_path / "work").takes(), Workspace.open(prefix / "work").takes(), strict=True))
    assert pairs
    for local, stored in pairs:
        assert stored.model_dump_json().replace(prefix.uri, str(tmp_path)) == local.model_dump_json()
        np.testing.assert_array_equal(*(list(read_frames(t.views[0], [0, 1.9], (32, 24))) for t in (local, stored)))
