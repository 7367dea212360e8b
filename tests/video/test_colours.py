import numpy as np
import pytest

from tests.support.videos import ffmpeg, view_of

COLOUR = (200, 60, 40)
# Y, Cb and Cr of that colour, by the equations of ITU-T H.273.
BT601, BT709, BT2020, YCGCO = (102, 98, 191), (92, 105, 190), (98, 102, 190), (93, 102, 198)


def write_flat(path, stored, size="64x48", tags=""):
    y, u, v = stored
    source = f"color=s={size}:r=5:d=0.4,format=yuv420p,lutyuv={y}:{u}:{v}"
    header = f"-bsf:v h264_metadata={tags}" if tags else ""
    # Through a bare stream, so that the container says what the stream does.
    bare = ffmpeg(f"-f lavfi -i {source} -c:v libx264 -preset ultrafast -qp 1 {header}", path.with_suffix(".h264"))
    return view_of(ffmpeg(f"-r 5 -i {bare} -c copy", path))


def error(pictures):
    return np.abs(pictures[0].astype(int) - COLOUR).max()


@pytest.mark.parametrize(
    ("size", "stored"), [("1280x720", BT709), ("720x1280", BT709), ("1280x536", BT709), ("720x576", BT601)]
)
def test_untagged_video_has_the_colours_that_a_player_gives_it(tmp_path, shown, size, stored):
    assert error(shown(write_flat(tmp_path / "a.mp4", stored, size), [0])) <= 4


def test_hd_in_the_matrix_of_standard_definition_keeps_its_colours(tmp_path, shown):
    assert error(shown(write_flat(tmp_path / "a.mp4", BT601, "1280x720", "matrix_coefficients=6"), [0])) <= 4


@pytest.mark.parametrize(
    ("tags", "stored"),
    [
        ("matrix_coefficients=1", BT709),
        ("matrix_coefficients=1:video_full_range_flag=1", (88, 102, 199)),
        ("matrix_coefficients=1:transfer_characteristics=9", BT709),
        ("matrix_coefficients=1:transfer_characteristics=10", BT709),
        ("matrix_coefficients=1:transfer_characteristics=3:colour_primaries=3", BT709),
        ("matrix_coefficients=1:transfer_characteristics=0:colour_primaries=0", BT709),
        ("matrix_coefficients=3", BT601),
        ("matrix_coefficients=0", BT601),
        ("matrix_coefficients=8", YCGCO),
        ("matrix_coefficients=9", BT2020),
        ("matrix_coefficients=10", BT2020),
        ("matrix_coefficients=12:colour_primaries=9", BT2020),
    ],
    ids=[
        *("BT.709", "full range", "log", "log sqrt", "reserved", "zeros", "reserved matrix", "RGB on YUV"),
        *("YCgCo", "BT.2020", "constant luminance", "derived"),
    ],
)
def test_unusual_colour_tags_decode(tmp_path, shown, tags, stored):
    assert error(shown(write_flat(tmp_path / "a.mp4", stored, tags=tags), [0])) <= 5
