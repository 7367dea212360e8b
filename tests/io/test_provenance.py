"""No command replaces a file that LangView did not write."""

import json
import os
import shutil

import numpy as np
import pytest

import langview
from langview import InputError
from langview.cli import steps
from langview.io import Location, provenance
from tests.support.cuts import numbers, score_file
from tests.support.videos import write_take

NOT_OURS = "LangView did not write this file.*--overwrite"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_take(tmp_path / "take", clips=1)
    (tmp_path / "all.csv").write_text("take,start,end,view,score\ntake,0,1,left,1\ntake,0,1,right,0\n")
    (tmp_path / "steps.json").write_text(json.dumps({"v": {"duration": 9, "timestamps": [[0, 4]], "sentences": [""]}}))
    np.save(tmp_path / "v.npy", np.eye(4, dtype=np.float32).repeat(8, axis=0))
    langview.import_("take", "work")
    return tmp_path


def cut(out, **options):
    return langview.cut("take", out, scores="all.csv", **options)


WRITERS = {
    "cut.mp4": cut,
    "cut.edl": cut,
    "all.fcpxml": lambda out, **options: langview.cut_all("work", out, scores="all.csv", **options),
    "clips.csv": lambda out, **options: langview.export("work", "clips", out, **options),
    "table.tex": lambda out, **options: langview.evaluate(scores="all.csv", out=out, **options),
    "videos.jsonl": lambda out, **options: steps.score("steps.json", ["steps.json"], per_video=out, **options),
    "plot.png": lambda out, **options: langview.steps_score("steps.json", "steps.json", plot=out, **options),
    "true_count.json": lambda out, **options: steps.baseline(["steps.json"], out=out.parent, **options),
    "found.csv": lambda out, **options: steps.predict("v.npy", out, config="cpu", **options),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_command_replaces_its_own_output_and_anothers_only_when_told_to(folder, name):
    write, out = WRITERS[name], folder / name
    out.write_bytes(b"the only copy")
    with pytest.raises(InputError, match=NOT_OURS):
        write(out)
    assert out.read_bytes() == b"the only copy"

    write(out, overwrite=True)
    shutil.rmtree(folder / "cache", ignore_errors=True)  # as on another machine
    write(out)
    edited = out.read_bytes() + b"\nmy notes"
    out.write_bytes(edited)
    with pytest.raises(InputError, match=NOT_OURS):
        write(out)
    assert out.read_bytes() == edited


def test_an_empty_file_is_written_to(folder):
    (folder / "out.jsonl").touch()
    langview.export("work", "clips", "out.jsonl")
    assert json.loads((folder / "out.jsonl").read_text())["take"] == "take"


def test_a_pipe_or_a_link_is_not_taken_for_an_empty_file(folder):
    os.mkfifo("pipe.csv")
    with pytest.raises(InputError, match="a device or a pipe"):
        langview.export("work", "clips", "pipe.csv", overwrite=True)
    (folder / "empty").touch()
    os.symlink("empty", "link.csv")
    with pytest.raises(InputError, match=NOT_OURS):
        langview.export("work", "clips", "link.csv")


def test_a_video_is_known_as_ours_wherever_it_is_moved_and_still_plays(folder):
    cut("out.mp4")
    moved = (folder / "out.mp4").rename(folder / "take" / "renamed.mp4")
    assert provenance.is_ours(Location.of(moved))
    assert not provenance.is_ours(Location.of("take/left.mp4"))
    assert numbers(moved) == list(range(10))


def test_a_write_that_fails_at_the_last_step_leaves_the_earlier_file_ours(tmp_path):
    file = Location.of(tmp_path / "out.csv")
    provenance.write_bytes(file, b"first")
    provenance.write_bytes(file, b"second")
    file.write_bytes(b"first")  # as if the second had never taken its place
    assert provenance.is_ours(file)


def test_a_list_of_chapters_does_not_outlive_its_cut(folder):
    write_take(folder / "long", clips=0, seconds=30)
    scores = score_file(folder, ["left"])

    def lists_after(*spans):
        (folder / "steps.csv").write_text("start,end,text\n" + "".join(f"{span},stir\n" for span in spans))
        langview.cut("long", "out.otio", scores=scores, steps="steps.csv" if spans else None)
        return sorted(file.suffix for file in folder.glob("out.chapters.*"))

    assert lists_after("0,10", "10,20", "20,30") == [".txt", ".vtt"]
    assert lists_after("0,30") == [".vtt"]
    assert lists_after() == []


def test_a_list_of_chapters_that_the_user_wrote_is_neither_replaced_nor_deleted(folder):
    (folder / "out.chapters.txt").write_text("0:00 My own words")
    with pytest.raises(InputError, match=rf"out\.chapters\.txt: {NOT_OURS}"):
        cut("out.otio")
    assert (folder / "out.chapters.txt").read_text() == "0:00 My own words"
    assert not (folder / "out.otio").exists()
