"""A workspace whose labels are known, and its review."""

import numpy as np

from langview.config import load_settings
from langview.records import Clip, Take
from langview.reviewing.session import Session
from langview.workspace import TakeLabels, Workspace

CONFIDENCE = [0.9, 0.2, 0.7, 0.4]


def save_labels(workspace, take, best, run="main", confidence=CONFIDENCE):
    """`best` has the index of each clip's best view. The others score lower, in their order."""
    take = workspace.take(take)
    names, spans = [view.name for view in take.views], [clip.span for clip in take.clips]
    marks = np.eye(len(names), dtype=bool)[best]
    scores = np.where(marks, 1.0, -np.arange(len(names)))[:, None]
    confidence = np.resize(confidence, len(spans))
    workspace.run(run).save_labels(TakeLabels(take.name, spans, names, ["small"], scores, None, marks, confidence, "x"))


def make_work(root, views, takes=("soup",), clips=4, text="Stir."):
    """Each take has a clip a second, whose label is the first view."""
    workspace = Workspace.create(root)
    for take in takes:
        narrated = [Clip(start=at, end=at + 1, narrations=[f"{text} {at}"]) for at in range(clips)]
        workspace.save_take(Take(name=take, views=views, clips=narrated))
        save_labels(workspace, take, [0] * clips)
    return workspace


def session_of(workspace, order=None, against=None, run="main", **review):
    settings = load_settings({"preset": "cpu", "review": review})
    return Session(workspace, workspace.run(run), workspace.take_names(), settings, order, against)


def judged(workspace):
    return {(each.take, each.start, each.origin): (each.good, each.poor) for each in workspace.judgements}
