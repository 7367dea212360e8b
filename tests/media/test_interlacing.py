import numpy as np
import pytest

from langview.media.frames import read_frames
from tests.support.videos import decoded, ffmpeg, view_of

# A bar that moves 4 pixels in each of 50 fields a second.
MOVING = "-f lavfi -i color=s=256x32:r=50:d=1,format=yuv420p,\"geq='16+219*between(X-4*N,8,23)':128:128\""


def bar_starts(picture):
    return set((picture[2:-2, :, 1] > 128).argmax(axis=1).tolist())


@pytest.mark.parametrize(
    ("order", "encoding", "ending"),
    [
        ("tff", "-c:v libx264 -flags +ildct+ilme -top 1", "mp4"),
        ("bff", "-c:v libx264 -flags +ildct+ilme", "mts"),
        ("bff", "-c:v mpeg2video -q:v 2 -bf 2 -flags +ildct+ilme", "mpg"),
        ("tff", "-c:v mjpeg -q:v 2 -field_order tt", "mov"),
    ],
)
def test_interlaced_video_shows_each_frames_first_field_with_no_comb(tmp_path, shown, order, encoding, ending):
    path = ffmpeg(f"{MOVING},interlace=scan={order}:lowpass=off {encoding}", tmp_path / f"a.{ending}")
    assert bar_starts(decoded(path)[3]) == {32, 36}
    view = view_of(path)
    assert view.fps == 25
    numbers = [0, 1, 2, 3, 11, 20, 24]
    assert [bar_starts(picture) for picture in shown(view, np.divide(numbers, 25))] == [{8 + 8 * n} for n in numbers]


def test_a_deinterlaced_frame_is_the_same_however_it_is_reached(tmp_path):
    source = "-f lavfi -i testsrc2=s=96x64:r=50:d=4,interlace -c:v libx264 -g 25 -flags +ildct+ilme"
    view = view_of(ffmpeg(source, tmp_path / "a.mp4"))
    in_order = list(read_frames(view, np.arange(100) / 25, (96, 64)))
    for numbers in ([0, 2, 50], [25, 26, 99], [7, 74, 75]):
        for number, picture in zip(numbers, read_frames(view, np.divide(numbers, 25), (96, 64)), strict=True):
            assert np.array_equal(picture, in_order[number])


def test_fine_lines_of_progressive_video_stay(tmp_path, shown):
    source = "color=s=64x32:r=5:d=0.6,format=yuv420p,\"geq=lum='16+219*mod(Y+N,2)':cb=128:cr=128\""
    (picture,) = shown(view_of(ffmpeg(f"-f lavfi -i {source} -qp 1", tmp_path / "a.mp4")), [0.2])
    assert (picture[:, 10, 1] > 128).tolist() == [True, False] * 16
