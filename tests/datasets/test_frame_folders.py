import numpy as np
import pytest
from PIL import Image

from langview.errors import InputError
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from tests.support.datasets import write_frames
from tests.support.videos import frame_number, numbered_frame, write_video


def shown(view, count):
    frames = read_frames(view, [index / view.fps for index in range(count)], (64, 48))
    return [None if isinstance(frame, MissingFrame) else frame_number(frame) for frame in frames]


NAMES = {
    "from 0": [f"{n:06}.jpg" for n in range(12)],
    "from 1, unpadded": [f"frame{n}.PNG" for n in range(1, 13)],
    "an excerpt": [f"cam2_{n}_100%.bmp" for n in range(995, 1007)],
    "every fifth": [f"img_{n:04}.webp" for n in range(0, 60, 5)],
    "milliseconds": [f"{1612345678000 + round(n * 100 / 3)}.tif" for n in range(12)],
    "seconds": [f"{9.75 + n / 16}.ppm" for n in range(12)],
    "mixed endings": [f"{n}.{'jpeg' if n % 2 else 'png'}" for n in range(12)],
}


def test_frames_of_any_type_and_numbering_play_in_order_at_the_stated_rate(project):
    for number, (take, names) in enumerate(NAMES.items()):
        write_frames(project.source / take / "left", names, 100 * number)
        write_frames(project.source / take / "left", ["cover1.jpg", "0_depth.png", "1_depth.png"], 9000)
        write_frames(project.source / take / "depth", names[:2])
    assert project.import_(fps=4).problems == 0
    for number, take in enumerate(NAMES):
        (view,) = project.takes[take].views
        assert (view.name, view.duration, shown(view, 12)) == ("left", 3, [100 * number + n for n in range(12)]), take


def test_lost_frames_are_named_and_shift_no_other_even_at_the_start(project):
    names = [f"{n:03}.png" for n in range(8)]
    write_frames(project.source / "left/rgb", names)
    write_frames(project.source / "right", [None, None, None, *names[3:5], None, *names[6:]])
    write_frames(project.source / "top", [f"{n:03}.png" for n in range(1, 9)])
    project.import_(fps=4)
    left, right, top = project.takes["footage"].views
    assert shown(left, 8) == shown(top, 8) == list(range(8))
    assert shown(right, 8) == [None, None, None, 3, 4, None, 6, 7]
    assert "4 of its 8 frames are missing" in project.problems["footage", "right"]


def test_the_rate_is_never_guessed_stays_as_named_and_changes_the_key(project):
    write_frames(project.source / "soup/left", NAMES["from 0"])
    with pytest.raises(InputError, match=r"soup/left: frames need their rate.*import\.fps"):
        project.import_()
    project.import_(fps=4)
    key = project.takes["soup"].views[0].key
    assert project.import_().changed == 0
    (project.source / "soup/cameras.json").write_text('{"Left": {"frame rate": "12000/1000"}}')
    project.import_()
    (view,) = project.takes["soup"].views
    assert (view.duration, shown(view, 12)) == (1, list(range(12))) and view.key != key


def test_a_table_names_folders_of_frames_with_their_rate_and_span(project, tmp_path):
    write_frames(tmp_path / "raw", NAMES["an excerpt"])
    (project.source / "views.csv").write_text("take,view,uri,fps,offset,end\nsoup,left,../raw,4 fps,1,2\n")
    project.import_()
    (view,) = project.takes["soup"].views
    assert (view.duration, shown(view, 4)) == (1, [4, 5, 6, 7])


def test_pictures_with_no_rate_beside_videos_are_no_footage(project):
    write_video(project.source / "soup/left.mp4")
    (project.source / "soup/cameras.json").write_text('{"left": {"fps": "variable"}}')
    for folder in ("soup/photos", "posters", "stills/day1"):
        write_frames(project.source / folder, ["IMG_1.jpg", "IMG_2.jpg"])
    assert project.import_().problems == 0
    assert {name: [view.name for view in take.views] for name, take in project.takes.items()} == {"soup": ["left"]}


@pytest.mark.parametrize("cameras", [("cam1", "cam2"), ("left", "right")])
def test_two_cameras_in_one_folder_are_not_played_as_one(project, cameras):
    write_frames(project.source / "all", [f"{camera}_{n}.png" for camera in cameras for n in range(3)])
    with pytest.raises(InputError, match="not of one series of frames"):
        project.import_(fps=4)


def test_sixteen_bits_of_grey_and_a_turned_photo_show_as_in_a_viewer(project):
    for folder in ("grey", "turned"):
        (project.source / folder).mkdir()
    for number in range(2):
        Image.fromarray(np.full((48, 64), 0x4000, np.uint16)).save(project.source / f"grey/{number}.png")
        tags = Image.Exif()
        tags[0x0112] = 6  # to be turned a quarter clockwise
        Image.fromarray(np.rot90(numbered_frame(7))).save(project.source / f"turned/{number}.jpg", exif=tags)
    project.import_(fps=1)
    grey, turned = project.takes["footage"].views
    assert (next(read_frames(grey, [0], (8, 8))) == 0x40).all()
    assert (turned.width, turned.height, shown(turned, 1)) == (64, 48, [7])
