"""Short episodes of a packed video: worked on together, with the outputs and the failures that each has alone."""

import dataclasses
from collections import Counter

import av
import pytest

import langview
from langview.inference.executor import Clips, Executor
from langview.inference.stage import ModelLost, Stage
from langview.inference.units import Backlog, ViewLeft
from langview.io import Location
from langview.video.sampling import FrameSpec
from langview.workspace import Workspace
from langview.workspace.outputs import Outputs
from tests.support.videos import frame_number, write_video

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


def test_a_call_that_raises_costs_no_other_episode_of_the_pack(workspace, tmp_path):
    result, wrong = run(workspace, tmp_path, Raising)
    assert (list(result.problems), wrong) == ([f"e{POISONED}"], [(f"e{POISONED}", "left")])


def test_an_episode_that_ends_its_worker_costs_no_other_of_the_pack(workspace, tmp_path, private_ray, monkeypatch):
    monkeypatch.setattr("langview.inference.ray_data._RETRIES", 0)
    result, wrong = run(workspace, tmp_path, Dying, in_process=False)
    assert (list(result.problems), wrong) == ([f"e{POISONED}"], [(f"e{POISONED}", "left")])
    assert "a worker died" in result.problems[f"e{POISONED}"][0].reason


@pytest.mark.parametrize(
    ("views", "clips", "sizes"), [(6400, 1, {64: 100}), (640, 2, {20: 32}), (40, 1, {}), (6400, 33, {})]
)
def test_packs_are_no_larger_than_a_unit_and_leave_work_for_every_worker(views, clips, sizes):
    backlog = Backlog(views={(f"e{at}", "left"): ViewLeft("left.mp4", at, clips) for at in range(views)})
    packs = backlog.packed([STAGE], decoders=2).packs
    assert Counter(map(len, packs)) == sizes
    assert [take for pack in packs for take, _ in pack] == [f"e{at}" for at in range(views if sizes else 0)]
