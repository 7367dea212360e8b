"""A made-up miniature of Assembly101, with the columns and spellings of the real files."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from tests.support.datasets import write_json
from tests.support.videos import write_video

FIRST, SECOND, ABSENT = (f"nusar-2021_action_both_90{n}-a30_90{n}_user_id_2021-02-04_131528" for n in (11, 22, 33))
VIEWS = ["HMC_21176875_mono10bit", "C10095_rgb", "C10404_rgb"]
POSES = "assembly101_camera_and_hand_poses"


def standing_at(x):
    """Camera-to-world, in millimetres, of a camera that looks along the world's x."""
    return [[0, 0, 1, x], [0, 1, 0, 0], [-1, 0, 0, 500], [0, 0, 0, 1]]


def write_actions(path, actions):
    rows = [
        f"{0:07},{sequence}/{view}.mp4,{start:09},{end:09},0010,{text},{int('rgb' in view)}\n"
        for view in VIEWS
        for sequence, start, end, text in actions
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("id,video,start_frame,end_frame,action_id,action_cls,is_RGB\n" + "".join(rows))


@pytest.fixture
def root(project):
    root = project.source
    for number, path in enumerate([*(f"{FIRST}/{view}" for view in VIEWS), f"{SECOND}/C10095_rgb"]):
        write_video(root / f"recordings/{path}.mp4", 2, fps=60, first=1000 * number)
    fine, coarse = root / "annotations/fine-grained-annotations", root / "annotations/coarse-annotations/coarse_labels"
    write_actions(
        fine / "train.csv", [(FIRST, 15, 45, "pick up cabin"), (FIRST, 30, 60, "screw wheel"), (ABSENT, 0, 9, "x")]
    )
    write_actions(fine / "validation.csv", [(SECOND, 0, 30, "clap hand")])
    write_actions(fine / "test_challenge.csv", [(SECOND, 30, 60, "never read")])
    coarse.mkdir(parents=True)
    (coarse / f"assembly_{FIRST}.txt").write_text("000000030\t000000060\tattach wheel\t\n")
    (coarse / f"disassembly_{FIRST}.txt").write_text("000000000\t000000030\tattempt to detach cabin\t\n")
    write_json(root / f"{POSES}/camera_extrinsics_fixed/{FIRST}.json", {"C10095:rgb": standing_at(2000)})
    moving = {str(frame): {"21176875:mono10bit": standing_at(10 * frame)} for frame in range(120)}
    moving["0"]["21176875:mono10bit"] = np.zeros((4, 4)).tolist()
    write_json(root / f"{POSES}/camera_extrinsics_ego/{FIRST}.json", moving)
    return root


def test_each_sequence_is_a_take_with_its_actions_once_its_steps_and_its_split(project, root):
    assert project.import_().layout == "Assembly101"
    first, second = project.takes[FIRST], project.takes[SECOND]
    assert [(view.name, view.ego) for view in first.views] == list(zip(VIEWS, [True, False, False], strict=True))
    assert [(clip.span, clip.narrations, clip.split) for clip in first.clips + second.clips] == [
        ((0.5, 1.5), ("pick up cabin",), "train"),
        ((1, 2), ("screw wheel",), "train"),
        ((0, 1), ("clap hand",), "val"),
    ]
    assert [tuple(dict(step).values()) for step in first.steps] == [
        (0, 1, "attempt to detach cabin"),
        (1, 2, "attach wheel"),
    ]
    assert project.problems == {(ABSENT, None): "the take is not downloaded."}


@pytest.mark.parametrize("zipped", [False, True])
def test_poses_come_out_world_to_camera_in_metres_and_worn_ones_count_at_60(project, root, zipped):
    if zipped:
        with zipfile.ZipFile(root / "AssemblyPoses.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in (root / POSES).rglob("*.json"):
                archive.write(file, file.relative_to(root))
        shutil.rmtree(root / POSES)
    project.import_()
    worn, fixed, unknown = project.takes[FIRST].views
    # A point a metre along the world's x from the camera is a metre before its lens.
    assert fixed.world_to_camera(1) @ [3, 0, 0.5, 1] == pytest.approx([0, 0, 1])
    assert worn.world_to_camera(1.5) @ [1.9, 0, 0.5, 1] == pytest.approx([0, 0, 1])
    assert unknown.world_to_camera(1) is None and not project.takes[SECOND].views[0].poses


def test_a_broken_row_costs_its_sequence_and_a_broken_file_only_what_it_gives(project, root):
    write_actions(root / "annotations/fine-grained-annotations/validation.csv", [(SECOND, 30, 20, "clap hand")])
    (root / f"annotations/coarse-annotations/coarse_labels/assembly_{FIRST}.txt").write_text("attach wheel\n")
    (root / f"{POSES}/camera_extrinsics_ego/{FIRST}.json").write_text(json.dumps([1]))
    (root / f"recordings/{FIRST}/C10404_rgb.mp4").write_bytes(b"junk")
    project.import_()
    ((name, take),) = project.takes.items()
    assert (name, len(take.steps), [bool(view.poses) for view in take.views]) == (FIRST, 1, [False, True])
    assert "validation.csv, line 2: the action runs from frame 30 to frame 20" in project.problems[SECOND, None]
    assert all(file in project.problems[FIRST, None] for file in (".txt, line 1", "camera_extrinsics_ego"))


def test_a_row_cannot_name_a_video_outside_the_dataset(project, root, tmp_path):
    write_video(tmp_path / "private/C10095_rgb.mp4")
    write_actions(root / "annotations/fine-grained-annotations/test.csv", [("../../private", 0, 30, "spy")])
    project.import_()
    assert set(project.takes) == {FIRST, SECOND}


def test_recordings_with_no_annotations_are_takes_too(project, root):
    shutil.rmtree(root / "annotations")
    assert (project.import_().takes_without_narrations, set(project.takes)) == (2, {FIRST, SECOND})
