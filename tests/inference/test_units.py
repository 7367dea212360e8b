import numpy as np

from langview.inference.stage import Stage
from langview.inference.units import Clips, find_backlog, units_of
from langview.video import frames, sampling
from langview.video.decoder import MissingFrame
from langview.video.sampling import FrameSpec
from tests.support.videos import frame_number, view_of, write_video
from tests.support.workspaces import paper_take, workspace_of


def test_a_very_long_take_makes_many_units_and_no_large_one():
    take = paper_take("t", ["a"] * 36_000)
    units = units_of(take, [FrameSpec(8, 512)], None)
    assert [index for unit in units for index in unit.clips] == list(range(36_000))
    assert max(len(unit.clips) for unit in units) == 21  # 128 MiB over 8 frames of 512 x 512 x 3
    assert all(take.clips[index].start // 30 == unit.window for unit in units for index in unit.clips)


def test_the_backlog_counts_what_has_no_answer_and_names_a_camera_that_stopped(tmp_path):
    take = paper_take("t", ["a"] * 70, views=["left"], seconds=65)
    workspace = workspace_of(tmp_path, take)
    outputs = workspace.outputs("key")
    outputs.write(outputs.part(take.views[0].key, 0, "x"), {(second, second + 1, ""): "c" for second in range(30)})
    found = find_backlog(
        workspace.output_cache, [Stage("s", "key", FrameSpec(1, 32), dict)], Clips(workspace.take, {"t": None})
    )
    assert (found.units, found.left["s"], found.done["s"]) == ({("t", "left"): [1, 2]}, 35, 30)
    assert [problem.reason for problem in found.problems["t"]] == [
        "5 clips from 65 s to 70 s: the camera was not recording"
    ]


def test_one_pass_over_a_view_serves_all_clips_and_models(tmp_path, monkeypatch):
    view = view_of(write_video(tmp_path / "v.mp4", 3, fps=10))
    passes = []
    read = frames.read_frames
    monkeypatch.setattr(frames, "read_frames", lambda *arguments: passes.append(1) or read(*arguments))
    spans = [(0.0, 1.0), (0.5, 0.9), (2.05, 2.05), (2.5, 4.0)]
    small, large = sampling.clip_frames(view, spans, [FrameSpec(2, 32), FrameSpec(1, 64, "keep")])
    assert len(passes) == 1
    assert [[frame_number(frame) for frame in clip] for clip in small[:3]] == [[2, 7], [6, 8], [20, 20]]
    assert [frame_number(clip[0]) for clip in large[:3]] == [5, 7, 20]
    assert (small[0].shape, large[0].shape) == ((2, 32, 32, 3), (1, 48, 64, 3))
    assert isinstance(small[3], MissingFrame)


def test_letterboxing_keeps_the_shape_between_black_bars():
    view = paper_take("t", ["a"]).views[0]
    square = FrameSpec(1, 32, "letterbox").fitted(np.full((48, 64, 3), 255, np.uint8), view)
    assert square.min(axis=(1, 2)).tolist() == [0] * 4 + [255] * 24 + [0] * 4
