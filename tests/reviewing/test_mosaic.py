import io
import itertools
from concurrent.futures import ThreadPoolExecutor

import av
import pytest

from langview.config.outputs import ReviewSettings
from langview.reviewing import mosaic
from tests.support.videos import frame_number, view_of, write_video
from tests.support.workspaces import paper_take


def numbers(made):
    """Give, for each view, the numbers of its frames."""
    with av.open(io.BytesIO(made.video)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode()]
    return [
        [frame_number(frame[tile.top : tile.top + tile.height, tile.left : tile.left + tile.width]) for frame in frames]
        for tile in made.tiles
    ]


@pytest.mark.parametrize("container", ["mp4", "webm"])
def test_every_frame_shows_one_moment_of_all_views_and_a_view_is_black_where_it_has_no_picture(tmp_path, container):
    views = [
        view_of(write_video(tmp_path / "a.avi", 4, codec="mjpeg"), offset=1.5),
        view_of(write_video(tmp_path / "b.mov", 4, fps=5, first=1000, size=(50, 90)), offset=-0.4),
        view_of(write_video(tmp_path / "late.mp4", 1, first=2000), offset=-1.7),
        view_of(write_video(tmp_path / "gone.mp4", 4)),
    ]
    (tmp_path / "gone.mp4").unlink()
    with ThreadPoolExecutor() as pool:
        made = mosaic.encode(views, (1.0, 2.0), ReviewSettings(min_seconds=1), container, "auto", pool)
    assert numbers(made) == [
        list(range(25, 35)),
        [1003, 1003, 1004, 1004, 1005, 1005, 1006, 1006, 1007, 1007],
        [0] * 7 + [2000, 2001, 2002],
        [0] * 10,
    ]
    assert [(tile.frames, tile.lack) for tile in made.tiles[1:]] == [
        (10, None),
        (3, "the camera starts at 1.70 s."),
        (0, "gone.mp4: the file is not there."),
    ]


@pytest.mark.parametrize(
    ("clip", "shown"),
    [
        ((5, 5), (4, 10, 20)),
        ((0, 0.5), (0, 10, 20)),
        ((59, 60), (58, 10, 20)),  # it is not lengthened past the end of the shorter view
        ((58, 63), (58, 10, 50)),
        ((99, 104), (98, 10, 20)),
        ((0, 100), (0, 3, 300)),
        ((200, 203), (200, 10, 30)),
    ],
)
def test_a_clip_plays_whole_and_a_short_one_with_its_surroundings(clip, shown):
    views = [paper_take("any", ["x"], seconds=seconds).views[0] for seconds in (60, 100)]
    when = mosaic.timing(views, clip, 2)
    assert (when.start, when.rate, when.frames) == shown


def test_twelve_views_keep_their_shapes_and_share_a_bounded_picture():
    view = paper_take("any", ["x"]).views[0]
    sizes = [(3840, 2160), (1080, 1920), (1408, 1408)] * 4
    tiles, (width, height) = mosaic.lay_out([view.model_copy(update={"width": w, "height": h}) for w, h in sizes], 640)
    assert [tile.width / tile.height for tile in tiles] == pytest.approx([w / h for w, h in sizes], rel=0.01)
    assert sum(tile.width * tile.height for tile in tiles) == pytest.approx(4 * 640**2, rel=0.02)
    assert all(tile.left + tile.width <= width and tile.top + tile.height <= height for tile in tiles)
    assert all(a.left + a.width <= b.left or a.top + a.height <= b.top for a, b in itertools.combinations(tiles, 2))
