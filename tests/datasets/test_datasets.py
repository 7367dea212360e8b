import json
import pickle
import shutil

import numpy as np
import pytest

from langview.datasets.layouts.ego_exo4d import rename_people
from langview.errors import InputError
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from tests.support.datasets import world_to_camera, write_ego_exo4d, write_lemma
from tests.support.videos import frame_number


@pytest.fixture(scope="module")
def ego_exo4d(tmp_path_factory):
    return write_ego_exo4d(tmp_path_factory.mktemp("ego_exo4d"))


def views_of(take):
    return {view.name: view for view in take.views}


def test_a_partial_download_of_ego_exo4d_gives_what_is_there(project, ego_exo4d):
    assert project.import_(ego_exo4d).layout == "Ego-Exo4D"
    takes = project.takes
    assert {name: {clip.split for clip in take.clips} for name, take in takes.items()} == {
        "bike_2": {"val"},
        "cooking_1": {"train"},
        "music_3": {"test"},
    }
    assert [(view.name, view.ego) for view in takes["bike_2"].views] == [
        ("aria04", True),
        ("gp05", True),
        ("cam01", False),
        ("gp02", False),
    ]
    assert set(project.problems) == {("absent_4", None), ("music_3", "cam03"), ("uid-unlisted", None)}
    assert [take.views[0].width for take in takes.values()] == [64, 64, 128]
    project.import_(ego_exo4d, prefer_videos="full")
    assert [take.views[0].width for take in project.takes.values()] == [64, 128, 128]


def test_descriptions_become_clips_with_the_annotators_judgements(project, ego_exo4d):
    project.import_(ego_exo4d)
    take = project.takes["cooking_1"]
    # Every take's mean gap is 2 s, so each clip reaches 2 / (2 x 2) s either way.
    assert [(clip.span, clip.narrations, clip.best_exo, clip.ego_visible) for clip in take.clips] == [
        ((0.5, 1.5), ("X0 cuts an onion.", "X0 slices."), ("cam01",), True),
        ((2.5, 3.5), ("X1 hands X0's knife to X2.",), ("gp02",), False),
        ((4.5, 5.5), ("X1 thanks X2.",), (), True),
    ]
    assert [(step.start, step.end, step.text) for step in take.steps] == [(0.5, 4.0, "Cut the onion")]
    assert project.takes["bike_2"].clips[0].narrations == ("X0 lifts the wheel for X1.",)


def test_letters_that_name_things_are_not_renamed():
    texts = ["#C C plays a C major chord on the X-stand.", "A lady A gives C vitamin C and an O ring.", "I see C"]
    assert rename_people(texts) == [
        "X0 plays a C major chord on the X-stand.",
        "X1 gives X0 vitamin C and an O ring.",
        "I see X0",
    ]


def test_both_sources_of_poses_are_read_and_gaps_stay_unknown(project, ego_exo4d):
    project.import_(ego_exo4d)
    cooking, bike = views_of(project.takes["cooking_1"]), views_of(project.takes["bike_2"])
    for view in (cooking["cam01"], cooking["gp02"], bike["gp02"]):
        np.testing.assert_allclose(view.world_to_camera(5), world_to_camera(view.name), atol=1e-9)
    assert cooking["cam03"].poses == bike["cam01"].poses == bike["gp05"].poses == ()
    # What lies to the right in Aria's own picture lies below in the upright video.
    upright = [[0, -1, 0, 0], [1, 0, 0, 0.9], [0, 0, 1, 0]]
    np.testing.assert_allclose([cooking["aria01"].world_to_camera(3), bike["aria04"].world_to_camera(3)], [upright] * 2)
    assert len(bike["aria04"].poses) == 3
    assert cooking["aria01"].world_to_camera(1)[1, 3] in (0.29, 0.31)
    assert cooking["aria01"].world_to_camera(5) is None


def test_a_broken_pose_file_costs_only_poses_and_a_broken_index_stops(project, ego_exo4d):
    root = shutil.copytree(ego_exo4d, project.source / "copy")
    (root / "annotations/ego_pose/val/camera_pose/uid-bike_2.json").write_text('{"0": {"aria')
    assert project.import_(root).takes == 3
    assert "uid-bike_2.json, line 1" in project.problems["bike_2", None]
    (root / "takes.json").write_text('[{"name": "a"}]')
    with pytest.raises(InputError, match=r"takes\.json: this is not laid out as Ego-Exo4D's is"):
        project.import_(root)


def test_lemma_gives_a_take_for_each_person(project):
    write_lemma(project.source)
    (project.source / "videos/l2-plant/master/img_00025.jpg").unlink()
    assert project.import_().layout == "LEMMA"
    takes = project.takes
    assert [(clip.span, *clip.narrations) for clip in takes["k1-juice_P1"].clips] == [
        ((0, 0.5), "get: cup, table"),
        ((1, 1.75), "get: cup, table; pour: water, juice, cup"),
        ((1.75, 2), "sit"),
    ]
    assert {name: take.clips[0].split for name, take in takes.items()} == {
        "k1-juice_P1": "train",
        "k1-juice_P2": "train",
        "l2-plant_P1": "val",
    }
    seen = {
        (view.name, view.ego): [frame_number(picture) for picture in read_frames(view, [0, 1, 2], (32, 24))]
        for view in takes["k1-juice_P2"].views
    }
    assert seen == {("fpv2", True): [100, 124, 147], ("master", False): [1000, 1024, 1047]}
    assert set(project.problems) == {("l3-absent_P1", None), ("l2-plant_P1", "master")}
    assert isinstance(next(read_frames(takes["l2-plant_P1"].views[1], [1], (32, 24))), MissingFrame)


def test_a_pickle_that_would_run_code_is_refused(project, tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (write_lemma(project.source) / "annotations/full/rec_fpv_frames.p").write_bytes(pickle.dumps([Touches()]))
    with pytest.raises(InputError, match=r"rec_fpv_frames\.p: .*only plain data"):
        project.import_()
    assert not (tmp_path / "ran").exists()


def test_ego_exo4d_keeps_each_takes_best_exo_view(project, ego_exo4d):
    project.import_(ego_exo4d)
    assert [project.takes[name].best_exo for name in ("cooking_1", "bike_2")] == ["gp02", None]


@pytest.mark.parametrize("field", ["root_dir", "relative_path"])
def test_a_path_in_takes_json_cannot_leave_the_dataset(project, ego_exo4d, tmp_path, field):
    root = shutil.copytree(ego_exo4d, project.source, dirs_exist_ok=True)
    shutil.copytree(root / "takes/music_3", tmp_path / "private")
    index = json.loads((root / "takes.json").read_text())
    if field == "root_dir":
        index[2][field] = "takes/../../private"
    else:
        index[2]["frame_aligned_videos"]["cam01"]["0"][field] = "../../../private/frame_aligned_videos/cam01.mp4"
    (root / "takes.json").write_text(json.dumps(index))
    project.import_()
    assert set(project.takes) == {"cooking_1", "bike_2"}
    assert "leads outside the dataset" in project.problems["music_3", None]


def test_a_path_in_lemmas_rows_cannot_leave_the_dataset(project, tmp_path):
    file = write_lemma(project.source) / "annotations/full/rec_tpv_frames.p"
    shutil.copytree(project.source / "videos/k1-juice/master", tmp_path / "private")
    rows = pickle.loads(file.read_bytes())
    file.write_bytes(pickle.dumps([[*row[:4], [f"{row[0]}/../../../private/img_00001.jpg"], *row[5:]] for row in rows]))
    project.import_()
    assert project.takes["l2-plant_P1"].views[1].uri == f"{project.source}/videos/l2-plant/master"
