import json

import numpy as np
import pytest

import langview
from langview import InputError
from langview.video.render.picture import MARK
from tests.support.cuts import EVERY_CLIP, pictures, score_file, set_offsets, shots
from tests.support.program import langview as program
from tests.support.videos import frame_number, write_take


@pytest.fixture(scope="module")
def long_take(tmp_path_factory):
    return write_take(tmp_path_factory.mktemp("rules") / "take", views=("left", "right", "top"), clips=10)


@pytest.fixture
def cut(long_take, tmp_path):
    """The best view is always `left`, and the next `right`."""
    (tmp_path / "scores.csv").write_text("start,end,view,score\n0,10,left,3\n0,10,right,2\n0,10,top,1\n")

    def run(**settings):
        changes = {f"cut.{key}": value for key, value in settings.items()}
        return langview.cut(long_take, tmp_path / "out.otio", scores=tmp_path / "scores.csv", overrides=changes)

    return run


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"pin": "top@3-6"}, [(0, 3, "left"), (3, 6, "top"), (6, 10, "left")]),
        ({"pin": "take/top @ 0:08 \u2013"}, [(0, 8, "left"), (8, 10, "top")]),
        ({"pin": "top@9,5-10"}, [(0, 8, "left"), (8, 10, "top")]),
        ({"ban": "left@-4"}, [(0, 4, "right"), (4, 10, "left")]),
        ({"ban": ["left", "right"], "pin": "left@0-2"}, [(0, 2, "left"), (2, 10, "top")]),
        ({"max_shot_seconds": 4}, [(0, 4, "left"), (4, 6, "right"), (6, 10, "left")]),
        ({"max_shot_seconds": 4, "pin": "top@0-6"}, [(0, 6, "top"), (6, 10, "left")]),
    ],
)
def test_pins_bans_and_the_maximum_shape_the_shots(cut, settings, expected):
    assert shots(cut(**settings)) == expected


def test_a_ban_is_kept_even_where_that_leaves_black(cut, caplog):
    result = cut(ban=["left@4-6", "right", "top"])
    assert (shots(result), result.problems) == ([(0, 4, "left"), (6, 10, "left")], 1)
    assert "every view with a picture is banned from 4 to 6 s" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pin": "lfet@1-2"}, "--pin lfet@1-2: take 'take' has no view 'lfet'. It has left, right, top"),
        ({"pin": ["left@1-3", "top@2-4"]}, "--pin left@1-3 and --pin top@2-4 overlap"),
        ({"ban": "left@5"}, "write it as VIEW@START-END"),
        ({"ban": "left@5-soon"}, "'soon' is not a time"),
        ({"ban": "left@5-3"}, r"ends \(3 s\) no later than it starts"),
        ({"pin": "left@1:00-1:10"}, "take 'take' ends at 10 s"),
        ({"ban": ["left", "right", "top"]}, "every view is banned"),
        ({"max_shot_seconds": 1}, r"`max_shot_seconds` \(1\) is below `min_shot_seconds` \(2\)"),
    ],
)
def test_a_wish_that_cannot_be_meant_is_refused(cut, settings, message):
    with pytest.raises(InputError, match=message):
        cut(**settings)


@pytest.mark.slow
def test_a_pin_gives_way_with_a_warning_where_its_view_has_no_picture(take, tmp_path):
    set_offsets(take, right=2.0)
    (tmp_path / "cut.yaml").write_text("cut: {pin: [right@0-1]}")
    options = ["--scores", score_file(tmp_path, ["left"] * 4), "--config", tmp_path / "cut.yaml", "--json", "--strict"]
    done = program("cut", take, tmp_path / "out.edl", "--pin", "right@1-3", *options, status=1)
    assert [list(shot.values()) for shot in json.loads(done.stdout)["shots"]] == [[0, 2, "right"], [2, 4, "left"]]
    assert "--pin right@1-3: the view has no picture for 1 s" in done.stderr


def test_a_review_shows_every_view_at_the_same_time_and_marks_the_chosen_one(tmp_path):
    take = write_take(tmp_path / "take", views=("left", "right", "top"), clips=3, size=(160, 160), first=16)
    set_offsets(take, top=-1.0)
    scores = score_file(tmp_path, ["right", "top", "left"], ("left", "right", "top"))
    langview.cut(take, tmp_path / "out.mp4", scores=scores, overrides=EVERY_CLIP | {"cut.review": True, "cut.crf": 8})
    for index, picture in enumerate(pictures(tmp_path / "out.mp4")[:30]):
        tiles = [picture[:160, :160], picture[:160, 160:], picture[160:, :160]]
        shown = [16 + index, 1016 + index, 2006 + index if index >= 10 else 0]
        assert [frame_number(tile) for tile in tiles] == shown
        marked = [bool(np.abs(tile[-2:, 8:-8].mean(axis=(0, 1)) - MARK).max() < 90) for tile in tiles]
        assert marked == [index >= 20, index < 10, 10 <= index < 20]
