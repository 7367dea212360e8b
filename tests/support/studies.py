"""A small labelled workspace, and its study served from a thread."""

from functools import partial

import numpy as np

from langview.config import load_settings
from langview.labeling.current import make_method_current
from langview.records import Clip, Take
from langview.studying.pairs import prepare
from langview.studying.session import Session
from langview.studying.store import Store
from langview.workspace import TakeLabels, TakeSelections, Workspace
from tests.support.pages import served
from tests.support.videos import view_of, write_video

VIEWS = ("kitchencam", "doorcam", "headcam")
NARRATION = "The cook stirs the soup."


def cameras(folder, seconds=4):
    """View i's frames are numbered from 1000 i. The last is the ego view."""
    return [
        view_of(write_video(folder / f"{name}.mp4", seconds, first=1000 * at), ego=name == VIEWS[-1])
        for at, name in enumerate(VIEWS)
    ]


def add_take(workspace, name, views, clips=4, split="test"):
    """The labels rank the views in their order. The selector takes the second, but the last in the first clip."""
    spans, names = [(float(at), at + 1.0) for at in range(clips)], [view.name for view in views]
    narrated = [Clip(start=start, end=end, narrations=[NARRATION], split=split) for start, end in spans]
    workspace.save_take(Take(name=name, views=views, clips=narrated))
    scores, marks = np.tile(-np.arange(len(views), dtype=float), (clips, 1, 1)), np.eye(len(views))
    run = workspace.run("main")
    run.save_labels(TakeLabels(name, spans, names, ["small"], scores, None, scores[:, 0] == 0, np.ones(clips), "x"))
    run.save_selections(TakeSelections(name, spans, names, marks[[-1] + [1] * (clips - 1)], "x"))


def make_work(folder, views=None, clips=4):
    workspace = Workspace.create(folder / "work")
    add_take(workspace, "minestrone", views or cameras(folder), clips)
    return workspace


def draw(workspace, **study):
    run = workspace.run("main")
    return prepare(
        workspace, run, Store(run), load_settings({"study": study}).study, partial(make_method_current, workspace)
    )


def serving(workspace, port=0, **study):
    store, settings = Store(workspace.run("main")), load_settings({"study": study})
    return served(Session(workspace, store, draw(workspace, **study), settings), port)
