import json
import os
import shutil
import threading

import pytest

from langview.config import load_settings
from langview.datasets import limits, probing
from langview.datasets.building import read_one_take
from langview.errors import InputError
from langview.io import Location
from langview.video.frames import read_frames
from tests.support.program import langview
from tests.support.videos import frame_number, write_sound, write_take, write_video


def numbers(view, times):
    return [frame_number(picture) for picture in read_frames(view, times, (32, 24))]


def splits(project):
    return {name: [clip.split for clip in take.clips] for name, take in project.takes.items()}


def test_the_real_takes_import(project, sample_data):
    result = project.import_(sample_data / "footage")
    assert (result.takes, result.views, result.clips, result.takes_with_poses, result.problems) == (3, 10, 15, 2, 0)
    board = project.takes["board"]
    assert board.clips[-1].span == (7.5, 9.3)
    assert board.views[1].world_to_camera(0)[:, 3] == pytest.approx([-0.292667, 0.028838, 0.821919], abs=1e-6)
    assert [(view.width, view.height) for view in project.takes["balance"].views[::2]] == [(1080, 1920), (1088, 1920)]


def test_the_summary_says_what_came_in_and_what_did_not(project):
    take = write_take(project.source / "soup", clips=5)
    (take / "broken.mp4").touch()
    write_video(take / "short.mp4", 3)
    printed = langview("import", project.source, project.work, "--strict", status=1).stdout
    assert "1 take (1 new): 3 views, 5 clips, 0.00 hours (5 s). Takes with poses: 0." in printed
    assert "fewer than five takes" in printed
    assert "broken.mp4: the file is empty." in printed
    assert "short.mp4: the camera stops at 3.00 s, so it lacks 2 of 5 clips." in printed
    assert set(project.problems) == {("soup", "broken"), ("soup", "short")}
    assert splits(project) == {"soup": ["train"] * 4 + ["val"]}


@pytest.mark.parametrize("fault", ["no folder", "no video", "broken narrations"])
def test_a_mistake_gets_one_line_and_status_2_before_anything_is_written(project, fault):
    write_take(project.source / "a")
    take = write_take(project.source / "b", views=[] if fault == "no video" else ["left"])
    if fault == "broken narrations":
        (take / "narrations.csv").write_text("start,end,text\n3,1,Backwards\n")
    source = project.source / "typo" if fault == "no folder" else project.source
    named = {"no folder": source, "no video": take, "broken narrations": take / "narrations.csv"}[fault]
    (line,) = langview("import", source, project.work, status=2).stderr.splitlines()
    assert line.startswith(f"error: {named}")
    assert not project.work.exists()


def test_broken_takes_can_be_set_aside_or_left_unpicked(project):
    write_take(project.source / "a")
    write_take(project.source / "b", views=[])
    assert project.import_(takes="a").problems == 0
    assert project.import_(broken_takes="set_aside").takes == 1
    assert "the take has no video" in project.problems["b", None]
    shutil.rmtree(project.source / "b")
    project.import_()
    assert project.problems == {}


def test_importing_again_probes_and_rewrites_nothing(project, monkeypatch):
    write_video(write_take(project.source / "a") / "short.mp4", 1)
    project.import_()
    before = project.files()
    monkeypatch.setattr(probing, "probe_video", None)
    result = project.import_()
    assert (result.added, result.changed, result.removed, result.problems) == (0, 0, 0, 1)
    assert project.files() == before


def test_importing_again_picks_up_new_changed_and_removed_files(project):
    for name in "abcd":
        write_take(project.source / name)
    project.import_()
    old = project.takes
    shutil.rmtree(project.source / "a")
    write_video(project.source / "b/left.mp4", 4, first=77)
    (project.source / "c/right.mp4").unlink()
    write_take(project.source / "e", first=50)
    assert project.import_(takes="e").removed == project.import_(limit=1).removed == 0
    result = project.import_(prune=True)
    new = project.takes
    assert (result.removed, list(new)) == (1, ["b", "c", "d", "e"])
    assert [a.key == b.key for a, b in zip(old["b"].views, new["b"].views, strict=True)] == [False, True]
    assert [view.name for view in new["c"].views] == ["left"]
    assert new["d"] == old["d"]


def test_limit_stops_after_the_take_that_reaches_it_and_decides_no_split(project):
    for name in "abcde":
        write_take(project.source / name, views=["left"], clips=2)
    project.import_(limit=3)
    assert list(project.takes) == ["a", "b"]
    project.import_()
    before = splits(project)
    assert sorted(before.values()) == [["test"] * 2, *[["train"] * 2] * 3, ["val"] * 2]
    for name in "0123":
        write_take(project.source / name, views=["left"], clips=2)
    project.import_()
    assert {name: splits(project)[name] for name in before} == before


def test_a_splits_table_is_obeyed(project):
    for name in "ab":
        write_take(project.source / name, clips=1)
    (project.source / "splits.csv").write_text("take;split\na;Validation\nb;train\n")
    assert project.import_().takes_split_within == 0
    assert splits(project) == {"a": ["val"], "b": ["train"]}


def test_names_that_a_spreadsheet_respelt_still_mean_their_takes(project):
    for first, name in enumerate(("007", "soup")):
        write_take(project.source / name, views=["left"], clips=1, first=first)
    (project.source / "splits.csv").write_text("take,split\n7,test\nSoup,val\n")
    project.import_()
    assert splits(project) == {"007": ["test"], "soup": ["val"]}
    (project.source / "views.csv").write_text('take,view,uri\nsoup,left,"""soup/left.mp4"""\n')
    (project.source / "narrations.csv").write_text("take,start,end,text\nSoup,0,1,Stirs\n")
    project.import_()
    assert project.takes["soup"].clips[0].narrations == ("Stirs",)
    for row, cause in (("Soup,top", "take 'Soup' is spelt 'soup'"), ("soup,Left", "view 'Left' is spelt 'left'")):
        (project.source / "views.csv").write_text(f"take,view,uri\nsoup,left,soup/left.mp4\n{row},007/left.mp4\n")
        with pytest.raises(InputError, match=f"views.csv, line 3: the {cause} above"):
            project.import_()


def test_notepads_ending_hides_no_file_and_cameras_in_another_format_are_named(project):
    take = write_take(project.source / "a", views=["left"], clips=2)
    (take / "cameras.yaml").write_text("left: {offset: 0.5}")
    project.import_()
    assert "cameras.yaml: cameras are read only from cameras.json" in project.problems["a", None]
    (take / "cameras.json.txt").write_text('{"left": {"offset": 0.5}}')
    (take / "steps.csv.txt").write_text("start,end,text\n0,1,Cook")
    assert project.import_().problems == 0
    assert (project.takes["a"].views[0].offset, project.takes["a"].steps[0].text) == (0.5, "Cook")


def test_alpha_is_frozen_until_it_is_refreshed(project):
    (write_take(project.source / "a") / "narrations.csv").write_text("timestamp,text\n1,Cuts\n2,Stirs\n")
    project.import_()
    (write_take(project.source / "b") / "narrations.csv").write_text("timestamp,text\n0,Cuts\n3,Stirs\n")
    project.import_()
    assert [take.clips[0].span for take in project.takes.values()] == [(0.5, 1.5), (0, 1.5)]
    project.import_(refresh=True)
    assert [take.clips[0].span for take in project.takes.values()] == [(0.75, 1.25), (0, 0.75)]


def test_a_second_source_adds_to_the_first_and_cannot_replace_its_takes(project, tmp_path):
    write_take(project.source / "a")
    write_take(tmp_path / "other/b")
    project.import_()
    assert project.import_(tmp_path / "other").other_takes == 1
    write_take(tmp_path / "other/a", first=5)
    before = project.files()
    with pytest.raises(InputError, match="already has a take 'a' with other footage"):
        project.import_(tmp_path / "other")
    assert project.files() == before


def test_moved_footage_changes_only_addresses(project, tmp_path, monkeypatch):
    write_take(project.source / "a")
    project.import_()
    old = project.takes["a"]
    monkeypatch.setattr(probing, "probe_video", None)
    project.import_(project.source.rename(tmp_path / "moved"))
    new = project.takes["a"]
    assert new.views[0].uri == str(tmp_path / "moved/a/left.mp4")
    assert ([view.key for view in new.views], new.clips) == ([view.key for view in old.views], old.clips)


def test_footage_that_cannot_be_read_at_all_empties_no_workspace(project):
    take = write_take(project.source / "a", views=["left"])
    project.import_()
    (take / "left.mp4").write_bytes(b"")
    with pytest.raises(InputError, match=r"left\.mp4: the file is empty"):
        project.import_()
    assert list(project.takes) == ["a"]


def test_unrelated_files_and_a_workspace_inside_the_source_are_not_takes(project):
    take = write_take(project.source / "a")
    for name in ("visibility.csv", "._left.mp4", "left.LRV", "notes.toml", "song.mp3", "../docs/readme.txt"):
        (take / name).parent.mkdir(exist_ok=True)
        (take / name).write_text("= anything")
    project.work = project.source / "work"
    project.import_()
    write_video(project.work / "cut.mp4")
    result = project.import_()
    assert (list(project.takes), result.views, result.problems) == (["a"], 2, 0)


def test_a_stray_video_beside_takes_is_named(project):
    write_take(project.source / "a")
    write_video(project.source / "cut.mp4")
    with pytest.raises(InputError, match=r"cut\.mp4: this video lies beside takes"):
        project.import_()


def test_chapters_and_sub_folders_play_in_a_row(project):
    names = ["GH010007.MP4", "GH020007.MP4", "GOPR0042.MP4", "GP010042.MP4", "phone/part2.mov", "phone/part10.mov"]
    for index, name in enumerate(names):
        write_video(project.source / name, 1, first=10 * index)
    project.import_()
    views = {view.name: numbers(view, [0.5, 1.5]) for view in project.takes["footage"].views}
    assert views == {"GH010007": [5, 15], "GOPR0042": [25, 35], "phone": [45, 55]}


def test_a_missing_chapter_never_shifts_the_later_ones(project):
    for name in ("GX010007.MP4", "GX030007.MP4"):
        write_video(project.source / name, 1)
    project.import_()
    assert project.takes["footage"].duration == 1
    assert "the chapter before this one is missing" in project.problems["footage", "GX010007"]


def test_a_chapter_that_is_cut_short_keeps_its_place(project):
    first = write_video(project.source / "GX010007.MP4", 10, options={"movflags": "faststart"})
    write_video(project.source / "GX020007.MP4", 1, first=100)
    first.write_bytes(first.read_bytes()[:-1500])
    project.import_()
    assert numbers(project.takes["footage"].views[0], [0.5, 10.5]) == [5, 105]
    assert "cut short" in project.problems["footage", "GX010007"]


def test_a_take_without_narrations_gets_windows_and_late_narrations_are_named(project):
    write_take(project.source / "a", clips=0, seconds=4)
    write_take(project.source / "b", clips=4, seconds=2.5)
    assert project.import_().takes_without_narrations == 1
    assert [(clip.span, clip.narrations) for clip in project.takes["a"].clips] == [((0, 2), ()), ((2, 4), ())]
    assert project.takes["b"].clips[-1].span == (2, 2.5)
    assert "1 of 4 narrations begin after the take ends" in project.problems["b", None]


def test_a_file_that_cannot_be_opened_is_set_aside_and_never_waited_for(project):
    take = write_take(project.source / "a")
    os.mkfifo(take / "pipe.mp4")
    (take / "link.mp4").symlink_to("nowhere.mp4")
    write_sound(take / "voice.mp4", [0.0] * 4000, codec="aac")
    assert project.import_().views == 2
    assert set(project.problems) == {("a", "pipe"), ("a", "link"), ("a", None)}
    assert "voice.mp4: no" in project.problems["a", None]


def test_takes_are_probed_at_the_same_time(project, monkeypatch):
    for index, name in enumerate("abc"):
        write_take(project.source / name, views=["left"], first=index)
    probe, both = probing.probe_video, threading.Barrier(2, timeout=20)

    def probe_when_another_does(file):
        if file.parent.name != "a":
            both.wait()
        return probe(file)

    monkeypatch.setattr(probing, "probe_video", probe_when_another_does)
    assert project.import_().takes == 3


def test_too_many_views_are_refused_before_any_is_opened(project, monkeypatch):
    for index in range(limits.VIEWS_PER_TAKE + 1):
        (project.source / f"{index}.mp4").touch()
    monkeypatch.setattr(Location, "open", None)
    with pytest.raises(InputError, match="257 views, and the limit is 256"):
        project.import_()


def test_one_take_is_read_without_a_workspace(project):
    folder = write_take(project.source / "a")
    (folder / "Steps.CSV").write_text("start,end,text\n2,4,Serve\n0,2,Cook\n")
    (folder / "cameras.json").write_text(json.dumps({"Right.mp4": {"ego": "true", "offset": "0,5"}}), "utf-16")
    take, problems = read_one_take(Location.of(folder), load_settings())
    assert [step.text for step in take.steps] == ["Cook", "Serve"]
    assert (take.views[1].ego, numbers(take.views[1], [0]), problems) == (True, [1005], [])
    write_take(project.source / "b")
    with pytest.raises(InputError, match="this holds 2 takes"):
        read_one_take(Location.of(project.source), load_settings())


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_any_other_layout_is_described_by_tables(project, tmp_path, ending):
    import pyarrow.csv
    import pyarrow.parquet

    write_video(tmp_path / "cards/x.mp4", 2)
    write_video(tmp_path / "cards/y.mp4", 2, first=20)
    write_video(project.source / "head/1.mp4", 5, first=100)
    (project.source / "views.csv").write_text(
        "take,view,uri,ego,offset,split\n"
        f"soup,wide,..\\cards\\x.mp4,,,test\nsoup,wide,{tmp_path}/cards/y.mp4,,,\n"
        "soup,head,head,TRUE,0.5,test\nsoup,lost,nowhere.mp4,no,,\n"
    )
    (project.source / "narrations.csv").write_text("take,start,end,text\nsoup,1,3,Stirs\nstew,0,1,Cuts\n")
    for table in list(project.source.glob("*.csv")) * (ending == "parquet"):
        pyarrow.parquet.write_table(pyarrow.csv.read_csv(table), table.with_suffix(".parquet"))
        table.unlink()
    project.import_()
    take = project.takes["soup"]
    assert {view.name: (view.ego, numbers(view, [1, 3])) for view in take.views} == {
        "wide": (False, [10, 30]),
        "head": (True, [115, 135]),
    }
    assert [(clip.span, clip.narrations, clip.split) for clip in take.clips] == [((1, 3), ("Stirs",), "test")]
    assert set(project.problems) == {("soup", "lost"), ("stew", None)}
