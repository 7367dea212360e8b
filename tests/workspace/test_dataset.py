import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch.utils.data import DataLoader

import langview
from langview import InputError
from langview.records import Footage
from langview.workspace import TakeSelections, Workspace
from tests.support.judged import VIEWS, labelled, saved
from tests.support.videos import frame_number, write_take
from tests.support.workspaces import paper_take, workspace_of

CONTRACT = "clip_id take split start end narrations view is_best score confidence source uri file_start file_end"


@pytest.fixture
def work(tmp_path):
    work = labelled(tmp_path / "work")
    selections = TakeSelections("tea", [(0.0, 1.0), (1.0, 2.0)], list(VIEWS), np.array([[0.7, 0.3, np.nan]] * 2), "")
    Workspace.open(work).run("main").save_selections(selections)
    return work


def test_a_clips_rows_come_from_its_correction_or_else_its_label_or_else_the_selector(work):
    langview.correct(work, saved(work, "clip_id,best\nsoup_1-2,right\n"))

    table = langview.export(work, "dataset")

    assert table.column_names[:14] == CONTRACT.split() and len(table) == 4 * 3 + 2
    best = [(row["clip_id"], row["view"], row["source"]) for row in table.to_pylist() if row["is_best"]]
    assert best == [
        ("soup_0-1", "ego", "model"),
        ("soup_1-2", "right", "correction"),
        *(("soup_2-3", view, "model") for view in VIEWS),
        ("tea_0-1", "right", "model"),
        ("tea_1-2", "ego", "selector"),
    ]
    assert table["score"].to_pylist()[:3] == pytest.approx([1.5**0.5, 0, -(1.5**0.5)])  # 3, 2, 1, standardised


def test_the_best_view_scores_highest_even_where_a_vote_overruled_the_mean(tmp_path):
    work = tmp_path / "work"
    workspace_of(work, paper_take("soup", ["chop"], VIEWS))
    scores = {"a": (9, 8, 0), "b": (9, 8, 0), "c": (0, 9, 0)}
    rows = [f"soup,0,1,{view},{name},{own[at]}\n" for name, own in scores.items() for at, view in enumerate(VIEWS)]
    file = saved(work, "take,start,end,view,captioner,score\n" + "".join(rows))
    langview.label(work, scores=file, overrides={"label.aggregate": "vote"})
    top = max(langview.export(work, "dataset").to_pylist(), key=lambda row: row["score"])
    assert (top["view"], top["is_best"]) == ("ego", True)


def test_a_view_of_several_files_lists_them_all_with_the_seconds_of_each(tmp_path):
    work, take = tmp_path / "work", paper_take("soup", "abc")
    files = tuple(Footage(uri=f"/{name}.mp4", fingerprint=name, duration=11.75) for name in "ab")
    view = take.views[0].model_copy(update={"files": files, "offset": 10})
    workspace_of(work, take.model_copy(update={"views": (view,)}))
    langview.correct(work, saved(work, "clip_id,best\nsoup_1-2,left\nsoup_2-3,left\n"))

    across, later = langview.export(work, "dataset").to_pylist()

    assert [list(file.values()) for file in across["files"]] == [["/a.mp4", 11, 11.75], ["/b.mp4", 0, 0.25]]
    assert [(row["uri"], row["file_start"]) for row in (across, later)] == [("/a.mp4", 11), ("/b.mp4", 0.25)]
    assert langview.export(work, "views")["uris"].to_pylist() == [["/a.mp4", "/b.mp4"]]


def test_tables_join_by_clip_id_and_parquet_holds_no_map(work):
    for name in ("clips", "scores", "labels", "selections", "dataset"):
        langview.export(work, name, work.parent / "out.parquet")
        table = pq.read_table(work.parent / "out.parquet")
        assert "tea_0-1" in table["clip_id"].to_pylist() and not any(map(pa.types.is_map, table.schema.types))
        if name == "selections":
            assert table["scores"][0].as_py() == [{"view": "ego", "score": 0.7}, {"view": "left", "score": 0.3}]


@pytest.mark.parametrize(("table", "verb"), [("dataset", "label"), ("selections", "select"), ("trials", "sweep")])
def test_what_has_not_been_made_is_named_and_no_file_is_written(tmp_path, caplog, table, verb):
    workspace_of(tmp_path / "work", paper_take("soup", "a"))
    with pytest.raises(InputError, match=f"has no {table} yet. Run `langview {verb} "):
        langview.export(tmp_path / "work", table, tmp_path / "out.parquet")
    assert [each.name for each in tmp_path.iterdir()] == ["work"]
    assert not len(langview.export(tmp_path / "work", table)) and f"has no {table} yet" in caplog.text


@pytest.fixture
def filmed(tmp_path):
    write_take(tmp_path / "footage/soup", views=VIEWS, clips=2, fps=4)
    write_take(tmp_path / "footage/tea", clips=1, first=3000, fps=4)
    work = tmp_path / "work"
    langview.import_(tmp_path / "footage", work)
    langview.correct(work, saved(work, "clip_id,best\nsoup_1-2,left\ntea_0-1,right\n"))
    return work


def numbers(views):
    return [[frame_number(frame.permute(1, 2, 0).numpy()) for frame in frames] for frames in views]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_two_workers_batch_the_frames_of_takes_with_different_views(filmed, start_method):
    dataset = langview.ClipDataset(filmed, frames=2, size=64)
    dataset[0]  # what the parent has opened must not trouble its children

    (batch,) = DataLoader(dataset, batch_size=2, num_workers=2, multiprocessing_context=start_method)

    assert (batch["frames"].shape, batch["frames"].dtype) == ((2, 3, 2, 3, 64, 64), torch.uint8)
    assert batch["narration"] == ["The cook does step 1 of soup.", "The cook does step 0 of tea."]
    assert batch["label"].tolist() == [[0, 1, 0], [0, 1, 0]] and batch["mask"].tolist() == [[1, 1, 1], [1, 1, 0]]
    assert numbers(batch["frames"][0]) == [[5, 7], [1005, 1007], [2005, 2007]]


def test_the_best_view_comes_alone_and_lost_footage_is_never_passed_off_as_black(filmed):
    dataset = langview.ClipDataset(filmed, views="best", frames=1, size=64)
    assert (numbers(dataset[-1]["frames"]), dataset[-1]["views"]) == ([[4002]], ["right"])
    (filmed.parent / "footage/tea/right.mp4").unlink()
    assert langview.ClipDataset(filmed, size=8)[1]["mask"].tolist() == [True, False, False]
    with pytest.raises(InputError, match="no view can be read of tea_0-1"):
        dataset[1]
