import numpy as np
import pytest

from langview.editing.plan import exact_rate
from langview.video import probe
from langview.video.probe import moving_rate
from tests.support.videos import ffmpeg, frame_number, view_of, write_video


def gaps_of(*stretches):
    return np.concatenate([np.full(round(seconds * rate), 1 / rate) for rate, seconds in stretches])


def jittered(gaps, seconds):
    return np.diff(np.cumsum(gaps) + np.random.default_rng(0).uniform(-seconds, seconds, len(gaps)))


@pytest.mark.parametrize(
    ("gaps", "rate"),
    [
        (gaps_of((30, 2), (3, 600)), 30),
        (gaps_of((24, 20), (30, 5), (15, 20)), 30),
        (gaps_of((30, 20), (60, 3)), 60),
        (np.diff(np.round(np.cumsum(gaps_of((1, 5), (120, 2))), 3)), 120),
        (jittered(gaps_of((30, 600)), 0.008), 30),
        (jittered(gaps_of((1, 60), (25, 20), (1, 60)), 0.004), 25),
        (np.random.default_rng(0).choice([1, 1, 1, 2, 3], 3000) / 60, 60),
        (np.tile([2, 3], 100) / 60, 24),
        (np.tile([*[1 / 30] * 60, 0.4, *[0.001] * 11], 100), 30),
        (gaps_of((30, 60), (120, 0.1), (30, 60)), 30),
        (gaps_of((480, 1)), 480),
        (gaps_of((2, 1)), 2),
    ],
    ids=[
        *("mostly still", "low light", "two rates", "rounded", "uneven", "uneven and still", "dropped frames"),
        *("film on a screen", "held up", "a flurry", "slow motion", "two frames"),
    ],
)
def test_the_rate_is_the_highest_that_is_kept_up(gaps, rate):
    assert moving_rate(gaps) == pytest.approx(rate, rel=0.015)


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts", "flv"])
@pytest.mark.parametrize("stated", [10, 1000])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_variable_rate_is_neither_the_average_nor_the_headers(tmp_path, monkeypatch, ending, stated, is_large):
    if is_large:
        monkeypatch.setattr(probe, "_SMALL_FILE_BYTES", 0)
    times = np.cumsum([0, *gaps_of((4, 20), (30, 2), (4, 20))])
    assert exact_rate(view_of(write_video(tmp_path / f"a.{ending}", times=times, fps=stated)).fps) == 30


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts", "avi"])
@pytest.mark.parametrize("rate", [24000 / 1001, 30000 / 1001, 12.5, 60])
def test_an_even_rate_is_kept_exactly(tmp_path, ending, rate):
    assert view_of(write_video(tmp_path / f"a.{ending}", 1, fps=rate)).fps == pytest.approx(rate, rel=1e-5)


def test_an_avi_that_counts_in_ticks_has_the_rate_of_its_frames(tmp_path):
    path = ffmpeg("-f lavfi -i testsrc2=s=64x48:r=25:d=2 -c:v mpeg4 -r 600 -vsync vfr", tmp_path / "a.avi")
    assert view_of(path).fps == pytest.approx(25, rel=0.01)


@pytest.mark.parametrize(
    ("name", "encoding", "rate"), [("a.dv", "-target pal-dv", 25), ("a.mp4", "-flags +ildct", 50)], ids=["DV", "H.264"]
)
def test_interlaced_video_has_the_rate_of_its_frames(tmp_path, name, encoding, rate):
    assert view_of(ffmpeg(f"-f lavfi -i color=s=64x48:r=50:d=0.6 {encoding}", tmp_path / name)).fps == rate


def test_no_frame_of_the_moving_part_is_lost(tmp_path, shown):
    times = np.cumsum([0, *gaps_of((2, 3), (30, 1), (2, 3))])
    pictures = shown(view_of(write_video(tmp_path / "a.mp4", times=times)), 3 + np.arange(30) / 30)
    assert [frame_number(picture) for picture in pictures] == list(range(6, 36))
