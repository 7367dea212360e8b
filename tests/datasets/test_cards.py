"""Synthetic copies of the trees that cameras write."""

import shutil

import pytest

import langview
from langview.config import load_settings
from langview.datasets.layouts import read_source
from langview.errors import InputError
from langview.io import Location
from tests.support.videos import write_video

# Each card's footage in order of recording, and what else is on it.
CARDS = {
    "Sony XAVC S": (
        "PRIVATE/M4ROOT/CLIP/C0001.MP4 PRIVATE/M4ROOT/CLIP/C0002.MP4",
        "PRIVATE/M4ROOT/SUB/C0001S03.MP4 PRIVATE/M4ROOT/THMBNL/C0001T01.JPG PRIVATE/M4ROOT/MEDIAPRO.XML "
        "PRIVATE/M4ROOT/CLIP/C0001M01.XML DCIM/100MSDCF/DSC00001.JPG AVF_INFO/AVIN0001.BNP",
    ),
    "Sony CFexpress": ("M4ROOT/CLIP/C0001.MP4", "M4ROOT/SUB/C0001S03.MP4"),
    "inside M4ROOT": ("CLIP/C0001.MP4", "SUB/C0001S03.MP4 MEDIAPRO.XML"),
    "XDCAM": ("XDROOT/Clip/A001C001.MXF", "XDROOT/Sub/A001C001S03.MP4"),
    "AVCHD": (
        "PRIVATE/AVCHD/BDMV/STREAM/00000.MTS PRIVATE/AVCHD/BDMV/STREAM/00001.MTS",
        "PRIVATE/AVCHD/BDMV/INDEX.BDM",
    ),
    "GoPro": (
        "DCIM/100GOPRO/GX010007.MP4 DCIM/101GOPRO/GX020007.MP4 DCIM/101GOPRO/GX010008.MP4 DCIM/101GOPRO/GH010009.MP4",
        "DCIM/100GOPRO/GL010007.LRV DCIM/100GOPRO/GX010007.THM DCIM/100GOPRO/GX010007.WAV MISC/version.txt "
        "DCIM/100GOPRO/Proxies/GX010007_Proxy.MP4 DCIM/100GOPRO/._GX010007.MP4 .Trashes/501/GX010001.MP4",
    ),
    "inside DCIM": ("100CANON/MVI_9999.MP4 101CANON/MVI_0001.MP4", "100CANON/IMG_9998.JPG"),
    "a dragged volume": ("EOS_DIGITAL/DCIM/100CANON/MVI_0001.MOV", "EOS_DIGITAL/MISC/x.txt"),
    "Canon XF": ("CONTENTS/CLIPS001/A001C001_CANON.MXF", "CONTENTS/CLIPS001/A001C001_CANON_P.MP4"),
    "P2": (
        "CONTENTS/VIDEO/0001AB.MXF",
        "CONTENTS/AUDIO/0001AB00.MXF CONTENTS/CLIP/0001AB.XML CONTENTS/PROXY/0001AB.MP4",
    ),
    "iPhone": (
        "DCIM/100APPLE/IMG_0002.MOV",
        "DCIM/100APPLE/IMG_0001.HEIC DCIM/100APPLE/IMG_0001.MOV DCIM/100APPLE/IMG_E0002.MOV",
    ),
    "Insta360": ("DCIM/Camera01/VID_1_00_001.insv", "DCIM/Camera01/LRV_1_11_001.insv"),
    "in small letters": ("private/m4root/clip/c0001.mp4", "private/m4root/sub/c0001s03.mp4"),
}


def lay(folder, paths):
    for path in paths.split():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text("start,end,text\n0,1,Cuts\n")


def takes_in(source):
    _, plans = read_source(Location.of(source), load_settings().import_)
    assert not [plan.fault for plan in plans if plan.fault]
    return {
        plan.name: {view.name: [file.uri.removeprefix(f"{source}/") for file in view.files] for view in plan.views}
        for plan in plans
    }


@pytest.mark.parametrize(("footage", "rest"), CARDS.values(), ids=CARDS)
@pytest.mark.parametrize("narrations", ["", "narrations.csv"])
def test_a_folder_for_each_card_is_one_take_of_the_original_videos(tmp_path, footage, rest, narrations):
    for take in ("soup", "stew"):
        lay(tmp_path / take, narrations)
        for camera in "ab":
            lay(tmp_path / take / camera, f"{footage} {rest}")
    views = {camera: [f"{camera}/{file}" for file in footage.split()] for camera in "ab"}
    assert takes_in(tmp_path / "soup") == {"soup": views}
    assert {take: list(found) for take, found in takes_in(tmp_path).items()} == {"soup": ["a", "b"], "stew": ["a", "b"]}
    assert list(takes_in(tmp_path / "soup/a")["a"].values()) == [footage.split()]


def test_cards_mix_with_plain_folders_second_cards_and_a_recorder(tmp_path):
    lay(tmp_path, "a/DCIM/100MEDIA/1.MP4 b/card10/DCIM/x/1.MP4 b/card2/DCIM/x/1.MP4 c/A1.mov c/Proxy/A1.mp4")
    lay(tmp_path, "raw/DCIM/100CANON/1.CRM zoom/FOLDER01/ZOOM0001/ZOOM0001.WAV")
    assert takes_in(tmp_path)[tmp_path.name] == {
        "a": ["a/DCIM/100MEDIA/1.MP4"],
        "b": ["b/card2/DCIM/x/1.MP4", "b/card10/DCIM/x/1.MP4"],
        "c": ["c/A1.mov"],
    }
    _, (plan,) = read_source(Location.of(tmp_path), load_settings().import_)
    assert [sound.files[0].name for sound in plan.sounds] == ["ZOOM0001.WAV"]
    assert [problem.reason.split(". ")[0] for problem in plan.problems] == [f"{tmp_path}/raw: the card holds no video"]


def test_proxies_beside_plain_videos_are_no_views(tmp_path):
    lay(tmp_path, "left.mp4 left_Proxy.mp4 left_p.mp4 top_proxy.mp4 Proxy/left.mp4")
    assert list(takes_in(tmp_path)[tmp_path.name]) == ["left", "left_p", "top_proxy"]


@pytest.mark.parametrize(
    "take",
    [
        "private/1.mp4 contents/1.mp4",
        "100GOPRO/1.mp4 100CANON/1.mp4",
        "DCIM/1.mp4 phone/1.mp4",
        "DCIM/1.mp4 left.mp4",
        "card1/DCIM/x/1.mp4 card2/DCIM/x/1.mp4",
    ],
)
def test_takes_whose_views_are_named_like_parts_of_a_card_stay_takes(tmp_path, take):
    for name in "ab":
        lay(tmp_path / name, take)
    assert {name: len(views) for name, views in takes_in(tmp_path).items()} == {"a": 2, "b": 2}


def test_a_card_beside_takes_does_not_turn_them_into_views(tmp_path):
    lay(tmp_path, "soup/wide/DCIM/x/1.MP4 soup/head/DCIM/x/1.MP4 spare/DCIM/x/1.MP4")
    with pytest.raises(InputError, match="spare: this card lies beside takes, such as soup"):
        takes_in(tmp_path)
    lay(tmp_path, "soup/narrations.csv")
    assert list(takes_in(tmp_path)) == ["soup", "spare"]


def test_cards_are_imported_and_cut_and_a_later_card_swallows_no_take(project, tmp_path):
    soup = project.source / "soup"
    write_video(soup / "wide/PRIVATE/M4ROOT/CLIP/C0001.MP4")
    write_video(soup / "wide/PRIVATE/M4ROOT/SUB/C0001S03.MP4", first=500)
    write_video(soup / "head/DCIM/100GOPRO/GX010001.MP4", first=100)
    (tmp_path / "scores.csv").write_text("start,end,view,score\n0,2,wide,1\n0,2,head,0\n")
    langview.cut(soup, tmp_path / "cut.otio", scores=tmp_path / "scores.csv")
    timeline = (tmp_path / "cut.otio").read_text()
    assert ("CLIP/C0001.MP4" in timeline, "S03" in timeline) == (True, False)

    shutil.move(soup / "head", tmp_path / "head")
    shutil.rmtree(soup / "wide")
    write_video(soup / "left.mp4")
    project.import_()
    shutil.move(tmp_path / "head", project.source / "head")
    with pytest.raises(InputError, match="this lies beside takes, such as soup"):
        project.import_(prune=True)
