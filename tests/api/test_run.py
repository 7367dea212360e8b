"""The main job: real footage and the real model, on Ray, with the default settings."""

import shutil

import av
import pytest

import langview


def test_real_footage_is_labelled_learnt_and_cut_and_a_second_run_does_nothing(sample_data, tmp_path, private_ray):
    footage, work = sample_data / "footage", tmp_path / "work"
    first = langview.run(footage, work)
    assert (first.label.labelled, first.select.selected, first.report.shown, first.problems) == (15, 15, 15, 0)
    assert sum(first.label.computed.values()) == 6 * 2 + 6 * 4 + 3 * 4
    assert first.label.ties == 0

    second = langview.run(footage, work)
    assert (sum(second.label.computed.values()), second.train.trained, second.select.encoded) == (0, False, 0)
    state = langview.status(work).runs["main"]
    assert (state.label["done"], state.train, state.select["done"]) == (3, "done", 3)

    langview.cut(footage / "board", tmp_path / "out.mp4", model=work)
    with av.open(tmp_path / "out.mp4") as video:
        assert video.duration / av.time_base == pytest.approx(9.5, abs=1 / 6)


def test_the_real_model_prefers_a_view_of_the_narrated_thing(sample_data, tmp_path, private_ray):
    take = tmp_path / "take"
    take.mkdir()
    shutil.copy(sample_data / "footage" / "desk" / "cam0.mp4", take / "desk.mp4")
    shutil.copy(sample_data / "footage" / "board" / "cam_1.mp4", take / "board.mp4")
    (take / "narrations.csv").write_text(
        "start,end,text\n3,4,The man holds up a checkered board.\n4.5,5.5,A hand touches the computer mouse.\n"
    )
    langview.import_(take, tmp_path / "work")
    langview.label(tmp_path / "work")
    assert langview.export(tmp_path / "work", "labels")["best"].to_pylist() == [["board"], ["desk"]]
