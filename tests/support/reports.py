"""A small run with known results, and its report as a tree."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
from PIL import Image

import langview
from langview.models.selector.card import Card
from langview.records import Clip, Take
from langview.workspace import TakeLabels, TakeSelections, Workspace
from tests.support.videos import frame_number, view_of, write_video

SPANS = [(0.0, 1.0), (1.0, 2.0), (2.0, 3.0), (3.0, 4.0)]
BEST = [[1, 0], [0, 1], [1, 1], [1, 0]]
PROBABILITIES = [[0.9, 0.1], [0.3, 0.7], [0.2, 0.8], [0.4, 0.6]]
CARD = Card(
    key="",
    encoder={"model": "some/encoder", "identity": ""},
    encoder_layout=None,
    architecture={"head": "attention", "tokens": (1, 4, 4, 8), "views": None, "pose_outputs": 0, "dropout": 0},
    inputs="",
    settings={},
    epochs=1,
    kept_epoch=1,
    measures={},
)
"""Describes a selector, for a test that brings its own maps."""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self._tree = TreeBuilder()
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.root = self._tree.close()

    def handle_starttag(self, tag, attributes):
        self._tree.start(tag, dict(attributes))
        if tag in ("meta", "img", "input"):
            self._tree.end(tag)

    def handle_endtag(self, tag):
        self._tree.end(tag)

    def handle_data(self, data):
        self._tree.data(data)

    def texts(self, path):
        return [" ".join(" ".join(element.itertext()).split()) for element in self.root.findall(path)]

    def frame_numbers(self):
        files = [base64.b64decode(image.get("src").partition(",")[2]) for image in self.root.iter("img")]
        return [frame_number(np.asarray(Image.open(io.BytesIO(file)))) for file in files]


def make_work(folder, *, takes=("soup",), views=("left", "right"), text="Stir.", labels=True, selections=True):
    workspace = Workspace.create(folder / "work")
    run, names, best = workspace.run("main"), list(views), np.array(BEST, bool)
    cameras = [view_of(write_video(folder / f"{i}.mp4", 4, first=1000 * i), name=name) for i, name in enumerate(views)]
    splits = ["train", "train", "val", "val"]
    clips = [Clip(start=a, end=b, narrations=(text,), split=split) for (a, b), split in zip(SPANS, splits, strict=True)]
    for take in takes:
        workspace.save_take(Take(name=take, views=cameras, clips=clips))
        if labels:
            scores, captions = np.where(best, -1.5, -20.0)[:, None], np.full((4, 1, 2), f"A caption: {text}", object)
            run.save_labels(TakeLabels(take, SPANS, names, ["small"], scores, captions, best, np.full(4, 0.75), "x"))
        if selections:
            run.save_selections(TakeSelections(take, SPANS, names, np.array(PROBABILITIES), "x"))
    return workspace


def page_of(workspace, name="main", **overrides):
    overrides = {f"report.{key}": value for key, value in overrides.items()}
    return Page(langview.report(workspace.root, name=name, overrides=overrides).path)
