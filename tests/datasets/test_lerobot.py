import json
import pickle

import av
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import langview
from langview.cli.importing import import_
from langview.datasets import probing
from langview.errors import InputError
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from tests.support.cuts import numbers
from tests.support.lerobot import CAMERAS, TASKS, edit_info, write_info, write_lerobot, write_table
from tests.support.videos import frame_number

PICK, OPEN = TASKS


def spans(take):
    return [(clip.start, clip.end, *clip.narrations) for clip in take.clips]


def shown(view, *times):
    return [frame_number(picture) for picture in read_frames(view, times, (64, 48))]


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("version", "dtype"), [("v2.0", "video"), ("v2.1", "image"), ("v3.0", "video"), ("v3.0", "image")]
)
def test_an_episode_is_a_take_with_its_own_frames(project, version, dtype):
    write_lerobot(project.source, version, dtype=dtype)
    result = project.import_()
    assert (result.layout, result.takes, result.views, result.problems) == ("LeRobot", 3, 6, 0)
    assert list(project.takes) == ["episode_000000", "episode_000001", "episode_000002"]
    _, second, third = project.takes.values()
    assert [(view.name, view.ego) for view in second.views] == [("top", False), ("left_wrist", True)]
    assert [shown(view, 0, 4.25, 10) for view in second.views] == [[100, 142, 199], [1100, 1142, 1199]]
    assert [shown(view, 0, 4.4) for view in third.views] == [[200, 244], [1200, 1244]]
    assert spans(second) == [(start, start + 2, OPEN) for start in range(0, 10, 2)]
    assert spans(third) == [(0, 2, PICK), (2, 4.5, PICK)]
    assert len({view.key for take in project.takes.values() for view in take.views}) == 6
    assert project.import_().changed == 0


def test_a_packed_file_is_opened_once_and_not_again_by_the_next_import(project, monkeypatch):
    write_lerobot(project.source)
    opened, real = [], av.open
    monkeypatch.setattr(
        av, "open", lambda file, *more, **named: opened.append(file.location) or real(file, *more, **named)
    )
    project.import_()
    assert len(opened) == len(set(opened)) == 3
    probing._measured.cache_clear()
    project.import_()
    assert len(opened) == 3


def test_pictures_in_parquet_are_cut(project, tmp_path):
    write_lerobot(project.source, lengths=[12], dtype="image")
    (scores := tmp_path / "scores.csv").write_text("start,end,view,score\n0,1.2,top,0\n0,1.2,left_wrist,1\n")
    langview.cut(project.source, tmp_path / "cut.mp4", scores=scores)
    assert numbers(tmp_path / "cut.mp4") == list(range(1000, 1012))
    with pytest.raises(InputError, match="a timeline cannot point at a table's pictures"):
        langview.cut(project.source, tmp_path / "cut.otio", scores=scores)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_task_that_changes_within_an_episode_makes_a_clip_of_each(project, version):
    write_lerobot(project.source, version, [50], columns={"task_index": lambda episode, frame: int(frame < 15)})
    project.import_()
    assert spans(project.takes["episode_000000"]) == [(0, 1.5, OPEN), (1.5, 5, PICK)]


def said(style, content, timestamp=0.0):
    return {"role": "assistant", "content": content, "style": style, "timestamp": timestamp}


LANGUAGE = [said("subtask", "Lift.", 1.5), said("plan", "1. Reach"), said("subtask", "Reach.")]
LISTS = {"names": ["Reach.", "Lift."], "start_times": [0, 1.5], "end_times": [1.5, 5]}
UNANNOTATED = {"sparse_subtask_names": ["task"], "sparse_subtask_start_times": [0], "sparse_subtask_end_times": [10]}


@pytest.mark.parametrize(
    "stored",
    [
        {"columns": {"language_persistent": lambda episode, frame: LANGUAGE if episode else []}},
        {"columns": {"subtask_index": lambda episode, frame: (7 if frame < 15 else 3) if episode else -1}},
        *(
            {"episodes": {0: UNANNOTATED, 1: {f"{kind}subtask_{name}": value for name, value in LISTS.items()}}}
            for kind in ("", "dense_", "sparse_")
        ),
    ],
)
def test_subtasks_are_the_clips_and_the_steps_of_the_episodes_that_have_them(project, stored):
    write_lerobot(project.source, lengths=[100, 50], **stored)
    write_table(
        project.source / "meta/subtasks.parquet", pa.table({"subtask_index": [3, 7], "subtask": ["Lift.", "Reach."]})
    )
    project.import_()
    plain, annotated = project.takes.values()
    assert spans(annotated) == [(0, 1.5, "Reach."), (1.5, 5, "Lift.")]
    assert [(step.start, step.end, step.text) for step in annotated.steps] == spans(annotated)
    assert (spans(plain)[-1], plain.steps) == ((8, 10, PICK), ())


def test_a_rewording_of_the_task_is_a_second_reference(project):
    write_lerobot(
        project.source, lengths=[20], columns={"language_persistent": lambda *_: [said("task_aug", "Grab it.")]}
    )
    project.import_()
    assert spans(project.takes["episode_000000"]) == [(0, 2, "Grab it.", PICK)]


def test_depth_is_left_out_and_options_choose_the_cameras(project):
    write_lerobot(project.source, lengths=[10])
    depth = [{"info": {"is_depth_map": True}}, {"video_info": {"video.is_depth_map": True}}]
    features = {key: {"dtype": "video"} for key in (*CAMERAS, "observation.images.top_depth")}
    edit_info(project.source, features=features | {f"d{n}": {"dtype": "video"} | mark for n, mark in enumerate(depth)})
    assert project.import_().views == 2
    project.import_(options={"cameras": ["top"], "worn": [CAMERAS[0]], "prefix": "day2_"}, prune=True)
    assert [(view.name, view.ego) for view in project.takes["day2_episode_000000"].views] == [("top", True)]
    with pytest.raises(InputError, match=r"there is no camera 'side'\. The cameras are top, left_wrist"):
        project.import_(options={"cameras": ["side"]})


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ({"train": "0:5"}, ["test", "train", "train", "train", "val"]),
        ({"train": "0:5", "validation": "1:3", "test": "3:5"}, ["test", "test", "train", "val", "val"]),
    ],
)
def test_splits_are_the_datasets_own_unless_all_of_it_trains(project, splits, expected):
    edit_info(write_lerobot(project.source, lengths=[2] * 5, dtype="image"), splits=splits)
    project.import_()
    assert sorted(take.clips[0].split for take in project.takes.values()) == expected


def test_a_damaged_episode_is_named_and_skipped_and_never_pruned(project):
    write_lerobot(project.source, lengths=[100, 100, 100, 10])
    project.import_()
    top = f"videos/{CAMERAS[0]}"
    write_lerobot(project.source, lengths=[100, 100, 100, 10], episodes={1: {f"{top}/to_timestamp": float("nan")}})
    (project.source / "meta/episodes/chunk-000/file-002.parquet").write_bytes(b"PAR1 and no more")
    result = project.import_(prune=True)
    assert (result.takes, result.removed, result.missing) == (2, 0, ("episode_000001", "episode_000002"))
    assert f"`{top}` runs from 10.0 to nan" in project.problems["episode_000001", None]
    assert "so its episodes are skipped" in project.problems["meta/episodes/chunk-000/file-002.parquet", None]


def test_a_damaged_file_costs_only_what_is_in_it(project):
    write_lerobot(project.source, "v2.1", [10] * 4, columns={"subtask_index": lambda *_: -1})
    lines = (project.source / "meta/episodes.jsonl").read_text().splitlines()
    (project.source / "meta/episodes.jsonl").write_text("\n".join([*lines[:3], lines[3][:20]]))
    (project.source / "data/chunk-000/episode_000001.parquet").write_bytes(b"version https://git-lfs")
    (project.source / f"videos/chunk-001/{CAMERAS[0]}/episode_000002.mp4").unlink()
    project.import_()
    assert {name: len(take.views) for name, take in project.takes.items()} == {"episode_000000": 2, "episode_000002": 1}
    assert set(project.problems) == {
        ("episode_000001", None),
        ("episode_000002", "top"),
        ("episodes.jsonl, line 4", None),
    }


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"video_path": "../other/{video_key}.mp4"}, "outside the dataset"),
        ({"video_path": "/tmp/{video_key}.mp4"}, "outside the dataset"),
        ({"video_path": "file:///tmp/{video_key}.mp4"}, "outside the dataset"),
        ({"features": {"../../x": {"dtype": "video"}}}, "outside the dataset"),
        ({"video_path": "{video_key.__class__}.mp4"}, "may name only {video_key}"),
        ({"video_path": "{episode_index:0999999999d}.mp4"}, "may name only"),
        ({"video_path": "{home}.mp4"}, "may name only"),
        ({"video_path": None}, "`video_path` is missing"),
        ({"codebase_version": "v1.6"}, "is LeRobot v1.6"),
        ({"fps": 0}, "`fps` is 0"),
        ({"features": {"action": {"dtype": "float32"}}}, "has no camera"),
        ({"features": ["a"]}, "not laid out as LeRobot's"),
    ],
)
def test_wrong_metadata_is_refused_before_anything_is_written(project, values, cause):
    write_info(project.source, "v2.1", {"image": {"dtype": "video"}})
    edit_info(project.source, **values)
    (project.source / "meta/episodes.jsonl").write_text('{"episode_index": 0, "tasks": ["Go."], "length": 5}')
    with pytest.raises(InputError, match=f"info.json: .*{cause}"):
        project.import_()
    assert not project.work.exists()


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_picture_is_never_unpickled_nor_fetched_by_its_path(project, tmp_path):
    write_lerobot(project.source, lengths=[3], dtype="image")
    file = project.source / "data/chunk-000/file-000.parquet"
    rows, payload = pq.read_table(file).to_pylist(), pickle.dumps(Touches(tmp_path / "ran"), 0)
    (tmp_path / "private.png").write_bytes(rows[1][CAMERAS[0]]["bytes"])
    rows[1][CAMERAS[0]] = {"bytes": None, "path": str(tmp_path / "private.png")}
    rows[2][CAMERAS[0]]["bytes"] = payload
    table = pa.Table.from_pylist(rows)
    marks = {"ARROW:extension:name": "arrow.py_extension_type", "ARROW:extension:metadata": payload}
    write_table(file, table.cast(table.schema.set(0, table.schema.field(0).with_metadata(marks))))
    project.import_()
    pictures = read_frames(project.takes["episode_000000"].views[0], [0, 0.1, 0.2], (64, 48))
    assert [isinstance(picture, MissingFrame) for picture in pictures] == [False, True, True]
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def labelled(project, tmp_path):
    """One episode of 6 s, whose first window is best from the top, whose second has no label, and whose last ties."""
    write_lerobot(project.source, lengths=[100, 60])
    project.import_()
    rows = ["0,2,top,1", "0,2,left_wrist,0", "4,6,top,1", "4,6,left_wrist,1"]
    (tmp_path / "scores.csv").write_text(
        "\n".join(["take,start,end,view,score", *(f"episode_000001,{r}" for r in rows)])
    )
    langview.label(project.work, scores=tmp_path / "scores.csv")
    return project


def test_labels_are_exported_by_episode_and_frame(labelled, tmp_path):
    before = files_in(labelled.source)
    langview.export(labelled.work, "lerobot", tmp_path / "labels.parquet")
    table = pq.read_table(tmp_path / "labels.parquet").to_pydict()
    assert (table["episode_index"], table["frame_index"]) == ([1] * 60, list(range(60)))
    assert table["best"] == [["top"]] * 20 + [None] * 20 + [["top", "left_wrist"]] * 20
    assert table["best_keys"][-1] == list(CAMERAS)
    assert files_in(labelled.source) == before


def test_nothing_is_written_among_a_datasets_own_files(labelled, tmp_path):
    (tmp_path / "link").symlink_to(labelled.source / "data")
    before = files_in(labelled.source)
    for out in ("footage/meta/tasks.parquet", "footage/data/chunk-000/labels.parquet", "link/labels.parquet"):
        with pytest.raises(InputError, match="among the own files of the LeRobot dataset"):
            langview.export(labelled.work, "lerobot", tmp_path / out, overwrite=True)
    with pytest.raises(InputError, match="among the own files"):
        langview.import_(labelled.source, labelled.source / "data/work")
    assert files_in(labelled.source) == before


def test_a_dry_run_shows_what_an_import_makes_and_writes_nothing(project, capsys):
    write_lerobot(project.source)
    import_(str(project.source), str(project.work), dry_run=True)
    text = capsys.readouterr().out
    assert f"view top: 10.00-20.00 s of {project.source}/videos/{CAMERAS[0]}/chunk-000/file-000.mp4" in text
    assert "clip 2.00-4.50 s: Pick up the cube.\nWould import 3 takes (3 new): 6 views, 12 clips" in text
    import_(str(project.source), str(project.work), dry_run=True, as_json=True)
    preview = json.loads(capsys.readouterr().out)["preview"]
    assert not project.work.exists()
    project.import_()
    assert [take["clips"] for take in preview] == [
        take.model_dump(mode="json")["clips"] for take in project.takes.values()
    ]


def test_a_dry_run_counts_renames_and_removals_and_leaves_the_workspace_alone(project):
    write_lerobot(project.source)
    project.import_()
    (project.source / "meta/episodes/chunk-000/file-002.parquet").unlink()
    before = files_in(project.work)
    overrides = {"import.options": {"prefix": "a_"}, "import.window_seconds": 5}
    options = {"prune": True, "refresh": True, "overrides": overrides}
    dry = langview.import_(project.source, project.work, dry_run=True, **options)
    assert files_in(project.work) == before
    real = langview.import_(project.source, project.work, **options)
    assert (len(real.renamed), real.changed, real.removed) == (2, 2, 1)
    assert vars(dry) | {"dry_run": False, "preview": ()} == vars(real)
