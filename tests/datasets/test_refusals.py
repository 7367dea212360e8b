"""Sources that would import as nonsense."""

import re

import pytest

import langview
from langview.errors import InputError
from tests.support.lerobot import CAMERAS, write_lerobot
from tests.support.videos import write_video


def touch(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()


LEROBOT = ["meta/info.json", f"videos/{CAMERAS[0]}/chunk-000/file-000.mp4"]
EGO_EXO4D = ["takes.json", "takes/soup/frame_aligned_videos/cam01.mp4"]
ASSEMBLY = ["recordings/toy/C10095_rgb.mp4", "recordings/toy/C10115_rgb.mp4"]


@pytest.mark.parametrize(
    ("files", "part", "name"),
    [
        (LEROBOT, "videos", "a LeRobot dataset"),
        (LEROBOT, "meta", "a LeRobot dataset"),
        (LEROBOT, f"videos/{CAMERAS[0]}/chunk-000", "a LeRobot dataset"),
        (EGO_EXO4D, "takes", "Ego-Exo4D"),
        (EGO_EXO4D, "takes/soup", "Ego-Exo4D"),
        (ASSEMBLY, "recordings", "Assembly101"),
        ([*ASSEMBLY, "annotations/coarse-annotations/a.txt"], "recordings/toy", "Assembly101"),
        (["annotations/full/rec_fpv_frames.p", "videos/a/master/img_00001.jpg"], "videos", "LEMMA"),
    ],
)
def test_a_part_of_a_dataset_is_refused_with_its_root(project, files, part, name):
    touch(project.source, *files)
    with pytest.raises(InputError, match=f"a part of {name}.*Import its root, {re.escape(str(project.source))};"):
        project.import_(project.source / part)
    assert not project.work.exists()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([f"cubes/{file}" for file in LEROBOT], "holds a LeRobot dataset. Import its root, .*/cubes"),
        ([f"{key}/chunk-000/file-000.mp4" for key in CAMERAS], "a LeRobot dataset's videos"),
        (["episode_0.mp4", "episode_1.mp4"], "seem to be episodes"),
        (["top/ep1.mp4", "top/ep2.mp4", "side/ep1.mp4", "side/ep2.mp4"], "seem to be episodes"),
        (["day1/take1/a.mp4", "day1/take2/a.mp4"], "seem to be takes. Import .*/day1 itself"),
        (
            ["day1/soup/front.mp4", "day1/soup/wrist.mp4"],
            "seem to be different cameras, so it is a take. Import .*/day1",
        ),
    ],
)
def test_views_that_cannot_be_cameras_of_one_event_are_refused(project, files, cause):
    touch(project.source, *files)
    with pytest.raises(InputError, match=cause):
        project.import_()


def test_videos_of_all_lengths_are_refused_unless_named_narrated_or_imported_already(project):
    for name, seconds in zip("abcde", (1, 2, 3, 5, 8), strict=True):
        write_video(project.source / f"{name}.mp4", seconds, fps=2)
    with pytest.raises(InputError, match=r"5 videos last from 1\.0 s to 8\.0 s.*--layout folder"):
        project.import_()
    assert project.import_(layout="folder").views == 5
    assert project.import_(layout="auto").changed == 0
    (project.source / "narrations.csv").write_text("start,end,text\n0,1,Stir.\n")
    assert langview.import_(project.source, project.work.with_name("other")).views == 5


def test_a_part_that_the_user_has_described_is_imported(project):
    write_lerobot(project.source, lengths=[10])
    (project.source / "videos/views.csv").write_text(f"take,view,uri\na,top,{CAMERAS[0]}/chunk-000/file-000.mp4\n")
    assert project.import_(project.source / "videos").layout == "tables"
