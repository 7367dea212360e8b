from fractions import Fraction

import numpy as np
import pytest

from langview.config.outputs import CutSettings
from langview.editing.plan import canvas_for
from langview.keys import digest
from langview.records import Take
from langview.video.render.edit import Canvas
from langview.video.sampling import FrameSpec, clip_frames
from tests.support.videos import add_clap, ffmpeg, frame_number, view_of, write_video

# Grey, in a white border of 8 on the left, 4 above, 24 on the right and 12 below.
BORDERED = "-f lavfi -i color=gray:s=96x48:r=5:d=0.4,pad=128:64:8:4:white"


def write_square(path, width, height, pixel_aspect=1, seconds=1):
    """Write a white square, half as high as the picture's shorter side, in the middle of grey."""
    side = min(width, height) // 2
    source = f"color=white:s={side}x{side}:r=5:d={seconds},pad={width}:{height}:-1:-1:gray"
    return ffmpeg(f"-f lavfi -i {source},scale={width // pixel_aspect}:{height},setsar={pixel_aspect}", path)


def square_in(picture):
    white = picture.min(axis=2) > 190
    return int(white.any(axis=0).sum()), int(white.any(axis=1).sum())


@pytest.mark.parametrize("codec", ["libx264", "v210"])
def test_only_the_clean_aperture_is_shown(tmp_path, shown, codec):
    view = view_of(add_clap(ffmpeg(f"{BORDERED} -c:v {codec}", tmp_path / "a.mov"), 192, 2, 48, 1, -8, 1, -4, 1))
    assert (view.width, view.height) == (96, 48)
    assert np.abs(shown(view, [0.2])[0].astype(int) - 128).max() < 20


def test_matroskas_crop_is_applied(tmp_path, shown):
    path = ffmpeg(
        f"{BORDERED} -write_crc32 0 -color_primaries 1 -color_trc 1 -colorspace 1 -color_range 1", tmp_path / "a.mkv"
    )
    data = bytearray(path.read_bytes())
    colour = data.index(b"\x55\xb0")
    length = 3 + (data[colour + 2] & 0x7F)
    crops = bytes.fromhex("54cc8108 54bb8104 54dd8118 54aa") + bytes([0x80 + length - 15]) + (12).to_bytes(length - 15)
    data[colour : colour + length] = crops
    path.write_bytes(data)
    view = view_of(path)
    assert (view.width, view.height) == (96, 48)
    assert np.abs(shown(view, [0.2])[0].astype(int) - 128).max() < 20


def test_the_aperture_is_taken_before_the_pixel_shape_and_the_turn(tmp_path, shown):
    flat = ffmpeg(f"{BORDERED},setsar=2", tmp_path / "flat.mov")
    turned = ffmpeg(f"-i {flat} -c copy -metadata:s:v rotate=90", tmp_path / "a.mov")
    view = view_of(add_clap(turned, 96, 1, 48, 1, -8, 1, -4, 1))
    assert (view.width, view.height) == (48, 192)
    assert np.abs(shown(view, [0])[0].astype(int) - 128).max() < 20


@pytest.mark.parametrize("clap", [(200, 1, 48, 1, 0, 1, 0, 1), (0, 0, 0, 0, 0, 0, 0, 0), (128, 1, 64, 1, 0, 1, 0, 1)])
def test_an_aperture_that_is_impossible_or_whole_changes_nothing(tmp_path, clap):
    view = view_of(add_clap(ffmpeg(BORDERED, tmp_path / "a.mov"), *clap))
    assert (view.width, view.height) == (128, 64)
    assert view.key == digest([view.files[0].fingerprint], 0.0, 0.0)


def test_each_file_in_a_row_keeps_its_shape(tmp_path, shown):
    sizes = [(128, 64, 1), (64, 128, 1), (128, 64, 2), (256, 64, 1), (64, 64, 1)]
    view = view_of(*(write_square(tmp_path / f"{index}.mp4", *size) for index, size in enumerate(sizes)))
    pictures = shown(view, [0.5, 1.5, 2.5, 3.5, 4.5])
    sides = np.array([square_in(picture) for picture in pictures])
    assert np.abs(sides - np.array([32, 16, 32, 16, 32])[:, None]).max() <= 2
    assert pictures[1][:, :44].max() < 10


def test_a_picture_that_changes_shape_within_a_file_is_not_stretched(tmp_path, shown):
    parts = write_square(tmp_path / "1.h264", 128, 64), write_square(tmp_path / "2.h264", 64, 128)
    (tmp_path / "both.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    sides = np.array([square_in(picture) for picture in shown(view_of(tmp_path / "both.h264"), [0.2, 1.6])])
    assert np.abs(sides - [[32], [16]]).max() <= 2


@pytest.mark.parametrize(("fit", "expected"), [("keep", (8, 8)), ("letterbox", (8, 8)), ("squash", (8, 16))])
def test_a_model_sees_an_upright_file_in_the_proportions_of_the_first(tmp_path, fit, expected):
    view = view_of(write_square(tmp_path / "1.mp4", 128, 64), write_square(tmp_path / "2.mp4", 64, 128))
    (((first, second),),) = clip_frames(view, [(0, 2)], [FrameSpec(2, 64, fit)])
    assert square_in(first) == pytest.approx(2 * np.array(expected), abs=1)
    assert square_in(second) == pytest.approx(expected, abs=1)


def test_outputs_keep_their_key_unless_a_model_would_see_another_part_of_the_picture(tmp_path):
    def is_known_by_its_files(*paths):
        view = view_of(*paths)
        return view.key == digest([file.fingerprint for file in view.files], 0.0, 0.0)

    wide = write_square(tmp_path / "wide.mp4", 128, 64)
    assert is_known_by_its_files(wide, write_square(tmp_path / "large.mp4", 256, 128))
    assert not is_known_by_its_files(wide, write_square(tmp_path / "upright.mp4", 64, 128))
    assert not is_known_by_its_files(add_clap(ffmpeg(BORDERED, tmp_path / "a.mov"), 96, 1, 48, 1, 0, 1, 0, 1))
    assert not is_known_by_its_files(ffmpeg(f"{BORDERED} -flags +ildct", tmp_path / "interlaced.mp4"))


def test_the_cut_follows_what_a_camera_recorded_longest(tmp_path, shown):
    slate = write_video(tmp_path / "1.mp4", 0.4, fps=25, size=(48, 64))
    view = view_of(slate, write_video(tmp_path / "2.mp4", 1, fps=50, size=(48, 64), first=10))
    assert [frame_number(picture) for picture in shown(view, 0.4 + np.arange(50) / 50)] == list(range(10, 60))
    view = view_of(slate, write_video(tmp_path / "3.mp4", 1, fps=50))
    assert canvas_for(Take(name="take", views=[view], clips=[]), CutSettings()) == Canvas(64, 48, Fraction(50), 70)
