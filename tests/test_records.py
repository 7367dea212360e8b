import pytest

from langview.keys import digest
from langview.records import Footage, View
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from langview.video.sampling import FrameSpec
from tests.support.videos import frame_number, view_of, write_video


def restarted(view, *starts):
    files = (file.model_copy(update={"start": start}) for file, start in zip(view.files, starts, strict=True))
    return view.model_copy(update={"files": tuple(files)})


@pytest.fixture
def view():
    files = [Footage(uri=name, fingerprint=name, duration=2) for name in "ab"]
    files.append(Footage(uri="c", fingerprint="c", duration=2, width=48, height=64, fps=25, has_audio=False))
    return View(name="cam", files=files, offset=1, width=64, height=48, fps=10, has_audio=True)


def test_a_view_covers_what_it_recorded_and_not_its_gaps(view):
    view = restarted(view, None, None, 7)
    assert (view.span, view.spans) == ((-1, 8), [(-1, 3), (6, 8)])
    assert [view.covers(0, 2), view.covers(4), view.covers(2, 7)] == [True, False, False]
    assert view.recorded([-2, -1, 1, 3, 6, 8]).tolist() == [False, True, True, False, True, False]
    assert not FrameSpec(2, 16).sees(view, (0, 9))


def test_each_part_has_its_own_place_shape_and_rate(view):
    parts = [(part.span, part.width, part.fps, part.has_audio) for part in restarted(view, None, None, 7).parts]
    assert parts == [((-1, 1), 64, 10, True), ((1, 3), 64, 10, True), ((6, 8), 48, 25, False)]


def test_a_gap_or_a_lost_place_changes_a_key_and_a_files_size_or_rate_does_not(view):
    larger = view.files[2].model_copy(update={"width": 128, "height": 96})
    view = view.model_copy(update={"files": (*view.files[:2], larger)})
    unplaced = view.model_copy(update={"placed": False})
    assert view.key == digest(["a", "b", "c"], 1.0, 0.0)
    assert len({view.key, unplaced.key, restarted(view, None, None, 7).key, restarted(view, None, None, 8).key}) == 4
    assert not unplaced.covers(0)
    assert not unplaced.recorded([0, 1]).any()


def test_a_gap_has_no_frames(tmp_path):
    view = restarted(view_of(*(write_video(tmp_path / f"{n}.mp4", 1, first=n) for n in (0, 100))), None, 3)
    before, gap, after = read_frames(view, [0.5, 2, 3.5], (64, 48))
    assert (frame_number(before), frame_number(after)) == (5, 105)
    assert gap == MissingFrame("the camera stops at 1.00 s, and starts again at 3.00 s.")
