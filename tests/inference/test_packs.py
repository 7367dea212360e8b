"""Short episodes of a packed video: worked on together, with the outputs and the failures that each has alone."""

import dataclasses
from collections import Counter

import av
import pytest

import langview
from langview.errors import InputError
from langview.inference.executor import Clips, Executor
from langview.inference.stage import ModelLost, Stage
from langview.inference.units import Backlog, ViewLeft
from langview.io import Location
from langview.video.sampling import FrameSpec
from langview.workspace import Workspace
from langview.workspace.outputs import Outputs, Part
from langview.workspace.packs import place_of
from tests.support.videos import frame_number, view_of, write_video

EPISODES, POISONED = 80, 7
CALLS = []


class Numbers:
    fault = None

    def answer(self, requests):
        CALLS.append([request.frames.shape for request in requests])
        numbers = [frame_number(request.frames[0]) for request in requests]
        if self.fault and 10 * POISONED + 5 in numbers:
            raise self.fault
        return [{"": float(number)} for number in numbers]


class Raising(Numbers):
    fault = ValueError("a bad picture")


class Dying(Numbers):
    fault = ModelLost()


STAGE = Stage("numbers", "key", FrameSpec(1, 32, "keep"), Numbers)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Each episode is one second of two files of different shapes. The names are not in the files' order."""
    folder = tmp_path_factory.mktemp("episodes")
    write_video(folder / "in/left.mp4", EPISODES)
    write_video(folder / "in/right.mp4", EPISODES, first=1000, size=(48, 64))
    views = [f"e{at},{view},{view}.mp4,{at},{at + 1}" for at in range(EPISODES) for view in ("left", "right")]
    (folder / "in/views.csv").write_text("\n".join(["take,view,uri,offset,end", *views]))
    (folder / "in/narrations.csv").write_text(
        "take,start,end,text\n" + "".join(f"e{at},0,1,Go.\n" for at in range(EPISODES))
    )
    langview.import_(folder / "in", folder / "work")
    return Workspace.open(folder / "work")


def run(workspace, cache, model, in_process=True):
    """Give the result, and the episodes and views that lack the number of their middle frame."""
    CALLS.clear()
    stage, cache = dataclasses.replace(STAGE, load=model), Location.of(cache)
    result = Executor(cache, in_process=in_process).run([stage], Clips(workspace.take, workspace.pick()))
    return result, [
        (take.name, view.name)
        for take in workspace.takes()
        for view, first in zip(take.views, (5, 1005), strict=True)
        if Outputs(cache / "key").read(view) != {(0, 1, ""): first + 10 * int(take.name[1:])}
    ]


def test_a_model_gets_many_episodes_of_one_shape_at_once_and_a_video_is_not_opened_for_each(
    workspace, tmp_path, monkeypatch
):
    opened, open_video = [], av.open
    monkeypatch.setattr(av, "open", lambda *given, **named: opened.append(1) or open_video(*given, **named))
    result, wrong = run(workspace, tmp_path, Numbers)
    assert (result.computed, result.problems, wrong) == ({"numbers": 2 * EPISODES}, {}, [])
    assert [(len(shapes), len(set(shapes))) for shapes in CALLS] == [(10, 1)] * 16
    assert len(opened) <= 16
    assert [file.suffix for file in tmp_path.rglob("*") if file.is_file()] == [".zip"] * 16
    assert run(workspace, tmp_path, Numbers)[0].computed == {"numbers": 0}


def test_later_answers_join_the_packed_ones_and_merging_keeps_both(workspace, tmp_path):
    run(workspace, tmp_path, Numbers)
    outputs, (view, _) = Outputs(Location.of(tmp_path / "key")), workspace.take("e3").views
    for query in "ab":
        outputs.write(outputs.part(view.key, 0, query), {(0, 1, query): query})
    outputs.compact(view)
    assert outputs.read(view) == {(0, 1, ""): 35, (0, 1, "a"): "a", (0, 1, "b"): "b"}
    assert (len(list(tmp_path.rglob("*.parquet"))), len(list(tmp_path.rglob("*.zip")))) == (1, 16)


@pytest.mark.parametrize("was_read", [False, True])
def test_a_damaged_pack_is_named_and_only_its_episodes_are_done_again(workspace, tmp_path, was_read):
    run(workspace, tmp_path, Numbers)
    pack = min(tmp_path.rglob("*.zip"))
    pack = pack if was_read else pack.rename(pack.with_stem(pack.stem + "0"))
    pack.write_bytes(b"cut short")
    with pytest.raises(InputError, match=f"{pack}: this file of the workspace is damaged"):
        run(workspace, tmp_path, Numbers)
    pack.unlink()
    result, wrong = run(workspace, tmp_path, Numbers)
    assert (result.computed, wrong) == ({"numbers": 10}, [])


def test_episodes_in_files_of_their_own_share_packs_too(tmp_path):
    outputs, view = Outputs(Location.of(tmp_path / "key")), view_of(write_video(tmp_path / "a.mp4"))
    files = (view.files[0].model_copy(update={"fingerprint": str(at)}) for at in range(640))
    views = sorted((view.model_copy(update={"files": (file,)}) for file in files), key=place_of)
    parts = [Part(outputs.part(each.key, 0, "a"), {(0, 1, ""): each.key}, place_of(each)) for each in views]
    for first in range(0, len(parts), 64):
        outputs.write_together(parts[first : first + 64])
    assert [outputs.read(each) for each in views] == [part.answers for part in parts]
    assert len(list(outputs.folder.walk())) <= 64 + 10


def test_a_call_that_raises_costs_no_other_episode_of_the_pack(workspace, tmp_path):
    result, wrong = run(workspace, tmp_path, Raising)
    assert (list(result.problems), wrong) == ([f"e{POISONED}"], [(f"e{POISONED}", "left")])


def test_an_episode_that_ends_its_worker_costs_no_other_of_the_pack(workspace, tmp_path, private_ray, monkeypatch):
    monkeypatch.setattr("langview.inference.ray_data._RETRIES", 1)
    result, wrong = run(workspace, tmp_path, Dying, in_process=False)
    assert (list(result.problems), wrong) == ([f"e{POISONED}"], [(f"e{POISONED}", "left")])
    assert "a worker died" in result.problems[f"e{POISONED}"][0].reason


@pytest.mark.parametrize(
    ("views", "clips", "sizes"), [(6400, 1, {64: 100}), (640, 2, {20: 32}), (40, 1, {}), (6400, 33, {})]
)
def test_packs_are_no_larger_than_a_unit_and_leave_work_for_every_worker(views, clips, sizes):
    backlog = Backlog(views={(f"e{at}", "left"): ViewLeft(f"{at:05}", clips) for at in range(views)})
    packs = backlog.packed([STAGE], decoders=2).packs
    assert Counter(map(len, packs)) == sizes
    assert [take for pack in packs for take, _ in pack] == [f"e{at}" for at in range(views if sizes else 0)]
