import csv
import io
import json

import numpy as np
import pytest

import langview
from langview.errors import InputError, StorageError
from langview.keys import digest
from langview.workspace import TakeSelections, Workspace
from tests.support.workspaces import paper_take, workspace_of


@pytest.mark.parametrize(
    "name", ["plain", "a/b", "..", ".hidden", "50%2F", "crème brûlée", "切洋葱", 'x:*?"<>|', "v1.2"]
)
def test_a_take_of_any_name_comes_back_whole(tmp_path, name):
    take = paper_take(name, ["one", ("two", "three"), ()])
    workspace = workspace_of(tmp_path / "work", take)
    assert list(workspace.takes()) == [take]
    assert [path.name for path in tmp_path.iterdir()] == ["work"]


def test_keys_keep_their_recipe():
    # The first 24 digits of the SHA-256 of ["a",1.5]
    assert digest("a", 1.5) == "f3bb2af6dd5cf908f196d80b"


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "workspace.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match=r"has format 3.*Upgrade"):
        Workspace.open(tmp_path)


def test_an_older_workspace_opens_where_nothing_can_be_written_and_keeps_its_notes_where_it_can(tmp_path, monkeypatch):
    def refuse(file, data):
        raise StorageError(f"{file}: Read-only file system.")

    (marker := tmp_path / "workspace.json").write_text('{"format": 1, "weights": "sha256"}')
    with monkeypatch.context() as read_only:
        read_only.setattr("langview.io.Location.write_bytes", refuse)
        assert Workspace.open(tmp_path, to_write=True).take_names() == []
    Workspace.open(tmp_path, to_write=True)
    assert json.loads(marker.read_text()) == {"format": 2, "weights": "sha256"}


def test_a_folder_of_footage_is_not_taken_over(tmp_path):
    (tmp_path / "takes").mkdir()
    with pytest.raises(InputError, match="already holds `takes`"):
        Workspace.create(tmp_path)


def test_a_damaged_file_is_named(tmp_path):
    workspace = workspace_of(tmp_path, paper_take("t", ["a"]))
    (tmp_path / "takes" / "t.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"t\.parquet: .* damaged"):
        workspace.take("t")


def test_a_limit_counts_clips_across_the_matching_takes(tmp_path):
    workspace = workspace_of(tmp_path, *(paper_take(name, "abc") for name in ("a1", "b1", "b2", "b3")))
    assert workspace.pick("b*", 5) == {"b1": None, "b2": 2}
    with pytest.raises(InputError, match="no take matches 'c'"):
        workspace.pick("c")


def test_merging_parts_keeps_every_kind_of_answer(tmp_path):
    view = paper_take("t", ["a"]).views[0]
    outputs = Workspace.create(tmp_path).outputs("key")
    parts = [{(0.0, 1.0, ""): "", (0.0, 1.0, "x"): -1.5}, {(31.0, 31.0, ""): b"\0\1"}]
    for window, answers in enumerate(parts):
        outputs.write(outputs.part(view.key, window, "p"), answers)
    assert outputs.read(view, [1]) == parts[1]
    outputs.compact(view)
    assert outputs.read(view) == parts[0] | parts[1]
    assert outputs.answered(view) == {*parts[0], *parts[1]}
    assert len(list(tmp_path.rglob("*.parquet"))) == 1


def test_of_two_jobs_that_freeze_a_value_the_first_decides(tmp_path):
    frozen = Workspace.create(tmp_path).frozen
    assert frozen.value("alpha", lambda: frozen.value("alpha", lambda: 1) + 1) == 1


def test_exports_keep_text_as_text(tmp_path):
    workspace = workspace_of(tmp_path / "work", paper_take("=cmd()", ['say "é",\nthen'], views=["-a", "b"]))
    selections = TakeSelections("=cmd()", [(0.0, 1.0)], ["-a", "b"], np.array([[1.0, np.nan]]), "")
    workspace.run("main").save_selections(selections)
    langview.export(tmp_path / "work", "clips", tmp_path / "clips.csv")
    with open(tmp_path / "clips.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["take"], json.loads(row["narrations"])) == ("'=cmd()", ['say "é",\nthen'])
    langview.export(tmp_path / "work", "selections", stream := io.BytesIO())
    clip = {"take": "=cmd()", "start": 0, "end": 1, "clip_id": "%3Dcmd()_0-1"}
    assert json.loads(stream.getvalue()) == clip | {"view": "-a", "scores": {"-a": 1}}


def test_an_empty_table_has_its_columns_and_a_misspelt_run_is_refused(tmp_path):
    Workspace.create(tmp_path)
    assert langview.export(tmp_path, "labels").column_names[:4] == ["take", "start", "end", "best"]
    with pytest.raises(InputError, match="there is no run 'mian'"):
        langview.export(tmp_path, "labels", name="mian")
