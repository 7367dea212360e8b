"""A second import loses nothing unasked, and results and splits follow the footage."""

import json
import os
import shutil

import pyarrow as pa
import pytest

import langview
from langview.datasets.splits import hold_out
from langview.errors import InputError
from langview.io import Location, provenance
from langview.keys import digest
from langview.video.audio import read_sound
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from langview.workspace import Workspace
from langview.workspace.take_files import TakeFiles
from tests.support.videos import frame_number, write_take, write_video


def film(folder, names, first=0, **options):
    for number, name in enumerate(names):
        write_take(folder / name, **{"clips": 2, "first": first + 30 * number} | options)


def label(project, **best):
    """Label every clip of each take with the view that is given for it."""
    rows = [
        f"{name},{clip.start},{clip.end},{view.name},{int(view.name == best[name])}\n"
        for name, take in project.takes.items()
        for clip in take.clips
        for view in take.views
    ]
    file = project.work.parent / "scores.csv"
    file.write_text("take,start,end,view,score\n" + "".join(rows))
    langview.label(project.work, scores=file)


def labels(project):
    return {row["take"]: row["best"] for row in langview.export(project.work, "labels").to_pylist()}


def splits(project):
    return {name: take.clips[0].split for name, take in project.takes.items()}


@pytest.fixture
def labelled(project):
    film(project.source, "ab")
    project.import_()
    label(project, a="left", b="right")
    return project


LABELS = {"a": ["left"], "b": ["right"]}


@pytest.mark.parametrize("part", ["b", "b/right.mp4", "b/narrations.csv"])
def test_what_is_missing_stays_and_is_named_until_it_returns(labelled, tmp_path, part):
    before = labelled.takes
    (labelled.source / part).rename(tmp_path / "unplugged")
    result = labelled.import_()
    assert (result.missing, result.removed) == (("b",), 0)
    assert "--prune" in labelled.problems["b", None]
    assert (labelled.takes, labels(labelled)) == (before, LABELS)
    (tmp_path / "unplugged").rename(labelled.source / part)
    result = labelled.import_()
    assert (result.missing, result.changed, labelled.problems, labels(labelled)) == ((), 0, {}, LABELS)


def test_pruning_removes_a_missing_take_but_never_empties_a_workspace(labelled):
    shutil.rmtree(labelled.source / "b")
    assert labelled.import_(prune=True).removed == 1
    assert labels(labelled) == {"a": ["left"]}
    shutil.rmtree(labelled.source / "a")
    with pytest.raises(InputError):
        labelled.import_(prune=True)
    assert labels(labelled) == {"a": ["left"]}


def test_pruning_takes_no_take_for_a_slip_in_its_narrations(labelled):
    (labelled.source / "b/narrations.csv").write_text("start,end,text\n0,one,Stirs\n")
    assert labelled.import_(prune=True, broken_takes="set_aside").removed == 0
    assert "`end` is 'one'" in labelled.problems["b", None]
    assert labels(labelled) == LABELS


def test_a_second_card_at_the_same_address_adds_takes_and_replaces_none(labelled):
    shutil.rmtree(labelled.source)
    film(labelled.source, "c", first=100)
    assert labelled.import_().missing == ("a", "b")
    film(labelled.source, "a", first=200)
    with pytest.raises(InputError, match=r"already has a take 'a' with other footage.*--overwrite"):
        labelled.import_()
    assert labels(labelled) == LABELS
    labelled.import_(overwrite=True)
    assert (list(labelled.takes), labels(labelled)) == (["a", "b", "c"], {"b": ["right"]})


@pytest.mark.parametrize("prune", [False, True])
def test_a_stray_video_does_not_turn_takes_without_narrations_into_views(project, prune):
    film(project.source, "ab", clips=0, seconds=1)
    project.import_()
    write_video(project.source / "stray.mp4", 1)
    with pytest.raises(InputError, match=r"stray\.mp4 lies beside takes"):
        project.import_(prune=prune)
    with pytest.raises(InputError, match=r"stray\.mp4: this lies beside takes"):
        project.import_(prune=prune, layout="folder")
    assert list(project.takes) == ["a", "b"]


def test_our_own_videos_are_neither_views_nor_takes(labelled, tmp_path):
    with provenance.staged(Location.of(tmp_path / "cut.mp4")) as scratch:
        write_video(scratch, 1)
    before = labelled.takes
    for place in ("cut.mp4", "a/cut.mp4", "a/cuts/first.mp4", "cuts/a.mp4"):
        (labelled.source / place).parent.mkdir(exist_ok=True)
        shutil.copy(tmp_path / "cut.mp4", labelled.source / place)
    assert (labelled.import_().problems, labelled.takes) == (0, before)


def test_an_exported_table_of_views_does_not_hide_the_folders_beside_it(labelled):
    langview.export(labelled.work, "views", labelled.source / "views.csv")
    film(labelled.source, "c", first=100)
    result = labelled.import_()
    assert (result.layout, result.added, result.missing) == ("folder", 1, ())


def test_a_take_stored_before_files_had_versions_keeps_its_keys_and_its_split(project):
    file = write_take(project.source / "a", views=["left"], clips=1) / "left.mp4"
    file.write_bytes(file.read_bytes() + (3 << 20).to_bytes(4, "big") + b"free" + bytes((3 << 20) - 8))
    fingerprint = Location.of(file).fingerprint()
    view = {"name": "left", "files": [{"uri": str(file), "fingerprint": fingerprint, "duration": 1.0}]}
    view |= {"width": 64, "height": 48, "fps": 10.0}
    clip = {"start": 0.0, "end": 1.0, "narrations": ["The cook does step 0 of a."], "split": "test"}
    Workspace.create(project.work)
    TakeFiles(Location.of(project.work / "takes")).write(
        "a", pa.Table.from_pylist([{"name": "a", "views": [view], "clips": [clip]}])
    )
    (project.work / "imports").mkdir()
    (project.work / "imports/takes.json").write_text(
        json.dumps({"a": {"source": str(project.source), "split": "test"}})
    )
    key = digest([fingerprint], 0.0, 0.0)
    assert (project.takes["a"].views[0].key, first_frame(project.takes["a"].views[0])) == (key, 0)
    assert project.import_().changed == 0
    assert (project.takes["a"].views[0].key, splits(project)) == (key, {"a": "test"})


def test_a_forgotten_setting_changes_no_clip_and_a_named_one_does(project):
    film(project.source, "a", views=["left"], clips=0, seconds=4)
    project.import_(window_seconds=1)
    assert (project.import_().changed, len(project.takes["a"].clips)) == (0, 4)
    assert project.import_(window_seconds=2.0).clips == project.import_().clips == 2


def test_a_narrations_file_with_only_a_header_is_named(project):
    (write_take(project.source / "a", views=["left"], clips=1) / "narrations.csv").write_text("start,end,text\n")
    project.import_()
    assert "narrations.csv: the file holds no narration" in project.problems["a", None]


def test_labels_follow_takes_whose_names_are_swapped(labelled):
    for old, new in ("ac", "ba", "cb"):
        (labelled.source / old).rename(labelled.source / new)
    assert labelled.import_().renamed == {"a": "b", "b": "a"}
    assert labels(labelled) == {"a": ["right"], "b": ["left"]}


def test_a_split_follows_the_footage_through_renames_moves_copies_and_pruning(project, tmp_path):
    film(project.source, "abcdef", views=["left"], clips=1)
    project.import_()
    before = splits(project)
    assert sorted(before.values()) == ["test", *["train"] * 4, "val"]
    moved = tmp_path / "archive"
    moved.mkdir()
    for name in before:
        (project.source / name).rename(moved / f"day1-{name}")
    project.import_(moved)
    assert splits(project) == {f"day1-{name}": split for name, split in before.items()}

    tested, validated = (next(name for name in before if before[name] == split) for split in ("test", "val"))
    shutil.copytree(moved / f"day1-{tested}", moved / "copy")
    (moved / f"day1-{validated}").rename(tmp_path / "away")
    project.import_(moved, prune=True)
    (tmp_path / "away").rename(moved / "back")
    project.import_(moved)
    assert (splits(project)["copy"], splits(project)["back"]) == ("test", "val")


def test_half_the_validation_takes_test_where_no_test_take_has_narrations(project):
    film(project.source, "abc", views=["left"], clips=1)
    film(project.source, "d", first=200, views=["left"], clips=0, seconds=1)
    (project.source / "splits.csv").write_text("take,split\na,train\nb,val\nc,val\nd,test\n")
    assert project.import_().takes_held_out == 1
    first = splits(project)
    assert (first["a"], sorted([first["b"], first["c"]]), first["d"]) == ("train", ["test", "val"], "test")
    project.import_()
    assert splits(project) == first
    (project.work / "imports/takes.json").unlink()
    project.import_()
    assert splits(project) == first


def test_without_two_validation_takes_a_tenth_of_all_is_held_out_of_training():
    given = {f"t{number:02}": "train" for number in range(19)} | {"v": "val"}
    held = hold_out(given, held=(), free=given)
    assert [given[name] for name in held] == ["train"] * 2
    assert hold_out(given, held=held, free=given) == hold_out(given, held=(), free=()) == set()


def first_frame(view):
    picture = next(read_frames(view, [0], (32, 24)))
    return picture.reason if isinstance(picture, MissingFrame) else frame_number(picture)


def test_a_replaced_video_gives_no_frame_sound_or_cut_until_it_is_imported(labelled, tmp_path):
    old, file = labelled.takes["a"].views[0], labelled.source / "a/left.mp4"
    os.utime(file, (0, 0))
    assert first_frame(old) == 0
    write_video(file, 2, first=77, sound=[0.5] * 16000)
    changed = "left.mp4: the file has changed since it was imported"
    assert changed in first_frame(old)
    with pytest.raises(InputError, match=changed):
        list(read_sound(old.model_copy(update={"has_audio": True}), (0, 1), 8000))
    with pytest.raises(InputError, match=changed):
        langview.cut_all(labelled.work, tmp_path / "cuts", takes="a")
    assert not list(tmp_path.glob("cuts/*.mp4"))
    labelled.import_()
    new = labelled.takes["a"].views[0]
    assert (first_frame(new), new.key == old.key) == (77, False)


def test_a_change_in_the_middle_of_a_large_file_is_noticed_and_undoing_it_restores_the_key(project):
    file = write_take(project.source / "a", views=["left"], clips=1) / "left.mp4"
    padding = 3 << 20
    original = file.read_bytes() + padding.to_bytes(4, "big") + b"free" + bytes(padding - 8)

    def imported_as(content):
        file.write_bytes(content)
        project.import_()
        return project.takes["a"].views[0]

    old = imported_as(original)
    assert old.files[0].fingerprint == Location.of(file).fingerprint()
    edited = imported_as(original[: padding // 2] + b"\1" + original[padding // 2 + 1 :])
    assert "has changed" in first_frame(old)
    assert edited.key != old.key == imported_as(original).key


def test_deleting_any_damaged_file_as_advised_gives_the_same_takes_back(project):
    film(project.source, "abcde", views=["left"], clips=1)
    (project.source / "a/narrations.csv").write_text("timestamp,text\n0.2,Cuts\n0.8,Stirs\n")
    project.import_()
    before = project.takes
    files = [file for file in project.work.rglob("*.*") if file.stem not in set("bcde")]
    assert len(files) == 6
    for file in files:
        file.write_bytes(b"")
        with pytest.raises(InputError, match=f"{file.name}: this file of the workspace is damaged. Delete it"):
            list(Workspace.open(project.work).takes())
            project.import_()
        file.unlink()
        project.import_()
        assert project.takes == before


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf\r\n", b"\xff\xfe", bytes(64)])
@pytest.mark.parametrize(
    "name",
    ["a/cameras.json", "a/narrations.csv", "a/narrations.srt", "a/steps.csv", "a/calibration.toml", "splits.csv"],
)
def test_an_empty_file_does_not_pass_for_none(project, name, content):
    (project.source / "a").mkdir()
    (project.source / "a/left.mp4").touch()
    (project.source / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: the file is empty"):
        project.import_()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Kroi cebulę, sól", "cp1250"), ("Soğanı doğrar", "cp1254"), ("Griež sīpolu", "cp1257")],  # noqa: RUF001
)
def test_a_code_page_is_refused_until_it_is_named(project, text, encoding):
    take = write_take(project.source / "a", views=["left"], clips=1)
    (take / "narrations.csv").write_text(f'start,end,text\n0,1,"{text}"\n', encoding)
    (take / "steps.csv").write_text(f'start,end,text\n0,1,"{text}"\n', "utf-8")
    with pytest.raises(InputError, match=r"narrations\.csv, line 2: .* as UTF-8 .*import\.encoding="):
        project.import_()
    project.import_(encoding=encoding)
    assert (project.takes["a"].clips[0].narrations, project.takes["a"].steps[0].text) == ((text,), text)
