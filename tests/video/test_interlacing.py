import numpy as np
import pytest

from langview.video.frames import read_frames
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


def unit(kind, bits, samples=b""):
    """Write one unit of an H.264 stream. Samples that are not zero need no escaping."""
    bits = bits.replace(" ", "") + ("" if samples else "1")
    bits += "0" * (-len(bits) % 8)
    return (
        b"\0\0\0\1" + bytes([0x60 | kind]) + int(bits, 2).to_bytes(len(bits) // 8) + samples + b"\x80" * bool(samples)
    )


def write_fields(path, levels):
    """Write 16x32 H.264 whose fields are pictures of their own, as camcorders do and x264 cannot. Each is one grey."""
    headers = unit(7, "01001101 00000000 00011110 1 1 1 00101 010 0 1 1 0 0 1 0 0") + unit(
        8, "1 1 0 0 1 1 1 0 00 1 1 1 000"
    )
    for number, level in enumerate(levels):
        samples, raw_block = bytes([level] * 256 + [128] * 128), "000011010"
        with path.open("ab") as file:
            if number % 2:
                file.write(unit(1, f"1 0001000 1 0000 1 1 00000001 0 1 {raw_block}", samples))
            else:
                name = "010" if number % 4 else "1"
                file.write(headers + unit(5, f"1 0001000 1 0000 1 0 {name} 00000000 00 1 {raw_block}", samples))
    return path


@pytest.mark.parametrize("ending", ["mts", "mp4"])
def test_fields_that_are_stored_apart_make_frames_at_half_their_rate(tmp_path, shown, ending):
    fields = write_fields(tmp_path / "a.h264", [20 + 4 * number for number in range(50)])
    timed = ffmpeg(f"-i {fields} -c copy -bsf:v setts=ts=N/50/TB:duration=1/50/TB", tmp_path / "timed.mp4")
    view = view_of(ffmpeg(f"-i {timed} -c copy", tmp_path / f"a.{ending}"))
    assert (view.fps, view.duration) == pytest.approx((25, 1), abs=0.001)
    for number, picture in zip([0, 1, 12, 24], shown(view, [0, 0.04, 0.48, 0.96]), strict=True):
        assert np.abs(picture[::2] - (4 + 8 * number) * 255 / 219).max() < 3
