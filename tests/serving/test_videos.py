import io

import av
import numpy as np
import pytest

from langview.serving import videos
from tests.support.videos import frame_number, view_of, write_video


def played(data):
    with av.open(io.BytesIO(data)) as container:
        assert [stream.type for stream in container.streams] == ["video"]
        return [frame.to_ndarray(format="rgb24") for frame in container.decode()]


@pytest.mark.parametrize(
    ("clip", "covered", "shown"),
    [
        ((5, 5), (0, 60), (4, 6)),
        ((5, 8), (0, 60), (5, 8)),
        ((10, 40), (0, 60), (20, 30)),
        ((0, 0.5), (0, 60), (0, 2)),
        ((59.5, 60), (0, 60), (58, 60)),
        ((1, 1), (0.5, 1.5), (0.5, 1.5)),
    ],
)
def test_a_clip_is_shown_at_a_watchable_length_within_the_footage(clip, covered, shown):
    assert videos.shown_span(clip, covered, 2, 10) == shown


@pytest.mark.parametrize("container", ["mp4", "webm"])
def test_views_of_any_codec_rate_and_offset_give_the_same_moments_in_silence(tmp_path, container):
    early = write_video(tmp_path / "a.avi", 4, codec="mjpeg", fps=10)
    late = write_video(tmp_path / "b.mov", 4, fps=5, first=1000, sound=np.sin(np.arange(64_000)))
    both = view_of(early, offset=1.5), view_of(late, offset=-0.4)
    when = videos.timing(both, (1.0, 2.0), 0.5, 10)
    first, second = (
        list(map(frame_number, played(videos.encode(view, when, 720, container, "auto")))) for view in both
    )
    assert first == list(range(25, 35))
    assert second == [1003, 1003, 1004, 1004, 1005, 1005, 1006, 1006, 1007, 1007]


def test_a_rotated_view_is_shown_upright_and_within_the_size(tmp_path):
    view = view_of(write_video(tmp_path / "a.mp4", 1, size=(128, 96), rotation=90))
    pictures = played(videos.encode(view, videos.Timing(0.5, 10, 1), 64, "mp4", "auto"))
    assert pictures[0].shape == (64, 48, 3)
    assert frame_number(np.rot90(pictures[0], -1)) == 5


@pytest.mark.slow
def test_real_phone_files_are_encoded_for_any_browser(sample_data):
    files = list((sample_data / "phone_videos").iterdir())
    assert files
    for view in map(view_of, files):
        when = videos.timing((view, view), (0, 0), 0.2, 10)
        with av.open(io.BytesIO(videos.encode(view, when, 128, "mp4", "auto"))) as container:
            (stream,) = container.streams
            assert (stream.codec_context.name, stream.pix_fmt, stream.frames) == ("h264", "yuv420p", when.frames)
            assert (stream.width > stream.height) == (view.width > view.height)
