"""Views that are spans of a file, and narrations that cover a whole take."""

import opentimelineio as otio
import pytest

import langview
from langview.errors import InputError
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from tests.support.cuts import EVERY_CLIP, beeps, heard, numbers, score_file
from tests.support.videos import frame_number, write_take, write_video


def describe(folder, *rows, narrations=None):
    (folder / "views.csv").write_text("\n".join(["take,view,uri,offset,end", *rows]))
    takes = dict.fromkeys(row.split(",")[0] for row in rows)
    lines = narrations or [f"{take},{second},{second + 1},Step {second}." for take in takes for second in (0, 1)]
    (folder / "narrations.csv").write_text("\n".join(["take,start,end,text", *lines]))


@pytest.fixture
def packed(project):
    """Two files of 8 s at 10 frames a second. The left one beeps at 2.9, 3.5 and 5.1 s."""
    write_video(project.source / "left.mp4", 8, sound=beeps(8, 2.9, 3.5, 5.1))
    write_video(project.source / "right.mp4", 8, first=1000)
    return project


def test_a_span_shows_its_own_frames_and_none_of_its_neighbours(packed):
    describe(packed.source, "a,left,left.mp4,,3", "b,left,left.mp4,3,5")
    packed.import_()
    a, b = (take.views[0] for take in packed.takes.values())
    before, *inside, after = read_frames(b, [-0.1, 0, 1.25, 2, 2.1], (64, 48))
    assert list(map(frame_number, inside)) == [30, 42, 49]
    assert isinstance(before, MissingFrame)
    assert after == MissingFrame("the camera stops at 2.00 s.")
    assert b.file_spans(0.5, 9) == [(str(packed.source / "left.mp4"), 3.5, 5)]
    assert (a.duration, b.duration) == (3, 2)
    assert a.key != b.key


def test_a_cut_holds_only_the_pictures_and_the_sound_of_its_spans(packed, tmp_path):
    describe(packed.source, "b,left,left.mp4,3,5", "b,right,right.mp4,0.5,2.5")
    options = {"scores": score_file(tmp_path, ["left", "right"]), "overrides": EVERY_CLIP}
    for name in ("cut.mp4", "cut.otio"):
        langview.cut(packed.source, tmp_path / name, **options)
    assert numbers(tmp_path / "cut.mp4") == [*range(30, 40), *range(1015, 1025)]
    assert heard(tmp_path / "cut.mp4") == (pytest.approx(2, abs=0.03), [pytest.approx(0.5, abs=0.01)])
    timeline = otio.adapters.read_from_file(str(tmp_path / "cut.otio"))
    found = {
        (clip.media_reference.target_url[-8:], clip.source_range.start_time.to_seconds(), clip.duration().to_seconds())
        for clip in timeline.find_clips()
    }
    assert found == {
        ("left.mp4", 3, 1),
        ("left.mp4", 4, 1),
        ("left.mp4", 3, 2),
        ("ight.mp4", 0.5, 1),
        ("ight.mp4", 1.5, 1),
    }
    assert {clip.available_range().duration.to_seconds() for clip in timeline.find_clips()} == {8}


def test_each_file_of_a_view_has_its_own_span(packed):
    describe(packed.source, "a,cam,left.mp4,7,8", "a,cam,right.mp4,2,3")
    packed.import_()
    (view,) = packed.takes["a"].views
    assert list(map(frame_number, read_frames(view, [0, 0.95, 1, 2], (64, 48)))) == [70, 79, 1020, 1029]
    assert [span[1:] for span in view.file_spans(0.5, 1.5)] == [(7.5, 8), (2, 2.5)]


def test_the_offset_of_a_span_may_be_called_start(packed):
    (packed.source / "views.csv").write_text("take,view,uri,Start (s),End (s)\na,left,left.mp4,3,5\n")
    packed.import_()
    assert packed.takes["a"].views[0].file_spans(0, 9)[0][1:] == (3, 5)


def test_exported_views_describe_the_same_spans(packed, tmp_path):
    describe(packed.source, "a,one,left.mp4,3,5", "a,two,right.mp4,1,")
    packed.import_(sync="none")
    (tmp_path / "again").mkdir()
    with (tmp_path / "again/views.csv").open("wb") as file:
        langview.export(packed.work, "views", file, format="csv")
    langview.import_(tmp_path / "again", tmp_path / "other", overrides={"import.sync": "none"})
    assert langview.export(tmp_path / "other", "views") == langview.export(packed.work, "views")


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_an_exported_view_of_several_files_is_not_cut_short_to_the_first(packed, tmp_path, format):
    describe(packed.source, "a,one,left.mp4,3,5", "a,one,right.mp4,1,2")
    packed.import_(sync="none")
    langview.export(packed.work, "views", tmp_path / f"again/views.{format}")
    with pytest.raises(InputError, match=r"the view 'one' has 2 files in `uris`.* Give each file a row"):
        langview.import_(tmp_path / "again", tmp_path / "other")


def test_a_span_past_the_files_end_is_named(packed):
    describe(packed.source, "a,left,left.mp4,6,9", "b,left,left.mp4,9,11", "c,left,left.mp4,6,8.1")
    packed.import_()
    assert {name: take.duration for name, take in packed.takes.items()} == {"a": 2, "c": 2}
    assert "ends at 8.00 s, and the view should last until 9.00 s" in packed.problems["a", "left"]
    assert "ends at 8.00 s, and the view starts at 9.00 s" in packed.problems["b", "left"]
    assert ("c", "left") not in packed.problems


def test_an_end_before_the_offset_is_refused(packed):
    describe(packed.source, "a,left,left.mp4,5,2")
    with pytest.raises(InputError, match=r"line 2: the view ends \(2 s\) no later than it starts \(5 s\)"):
        packed.import_()


def test_spans_of_one_file_are_told_apart_when_takes_are_renamed_or_corrected(packed):
    describe(packed.source, "a,left,left.mp4,2,4", "b,left,left.mp4,4,6")
    packed.import_()
    describe(packed.source, "a,left,left.mp4,1,4", "z,left,left.mp4,4,6", "c,left,left.mp4,6,8")
    result = packed.import_()
    assert (result.renamed, result.changed, result.added) == ({"b": "z"}, 1, 1)


def spans(take):
    return [(clip.start, clip.end, *clip.narrations) for clip in take.clips]


def test_a_narration_of_a_whole_take_becomes_windows(packed):
    describe(packed.source, "a,left,left.mp4,1,6.5", narrations=["a,0,5.4,Tidy up.", "a,1,5,Wipe."])
    packed.import_()
    assert spans(packed.takes["a"]) == [(0, 2, "Tidy up."), (1, 5, "Wipe."), (2, 4, "Tidy up."), (4, 5.4, "Tidy up.")]


def test_a_take_that_was_imported_as_one_clip_stays_so_until_asked(project):
    take = write_take(project.source / "soup", clips=0, seconds=4)
    (take / "narrations.csv").write_text("start,end,text\n0,4,Stir.\n")
    project.import_(split_whole_takes=False)
    (project.work / "import.json").write_text('{"import": {}}')  # as before there was such a setting
    project.import_()
    assert spans(project.takes["soup"]) == [(0, 4, "Stir.")]
    project.import_(split_whole_takes=True)
    assert spans(project.takes["soup"]) == [(0, 2, "Stir."), (2, 4, "Stir.")]


def test_a_take_of_one_window_follows_a_shorter_window(packed):
    describe(packed.source, "a,left,left.mp4,0,2", narrations=["a,0,2,Stir."])
    packed.import_()
    packed.import_(window_seconds=1)
    assert spans(packed.takes["a"]) == [(0, 1, "Stir."), (1, 2, "Stir.")]
