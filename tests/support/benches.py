"""Synthetic takes for the ready selector: in each 2 s one view has a moving square, and one may have a lit lamp.

The motion model is the real one. `Lens` stands in for the image-text encoder.
"""

import json

import av
import numpy as np

from langview.models import cues
from langview.models.cues.image_text import ImageTextEngine
from langview.models.encoders.tokens import pack
from langview.plugins import ENGINES, ReplicaResources

FPS, SECONDS = 6, 2
VIEWS = ["a", "b", "c"]


class Lens(ImageTextEngine):
    """Its tokens are the colours of the picture's quarters. The bluer the middle, the more of a close-up."""

    @classmethod
    def resources(cls, captioner, hardware):
        return ReplicaResources()

    def __init__(self, captioner):
        self.captioner = captioner

    def answer(self, requests):
        return [{query: self._reply(each.frames[0] / 255, query) for query in each.queries} for each in requests]

    def _reply(self, picture, query):
        if query == cues.TOKENS:
            return pack(picture.reshape(2, 16, 2, 16, 3).mean((1, 3))[None])
        return 0.2 * (picture[16, 16, 2] - picture[16, 16, 0]) if query == cues.CLOSE_UP else 0.0


def with_a_lens(monkeypatch, folder):
    """Give settings in which `Lens` is the encoder, and the cues alone label."""
    monkeypatch.setitem(ENGINES._registered, "image_text", "tests.support.benches:Lens")
    (folder / "lens").mkdir(exist_ok=True)
    (folder / "lens/config.json").write_text(json.dumps({"vision_config": {"image_size": 32}, "text_config": {}}))
    train = {"epochs": 3, "min_epoch_steps": 20, "precision": "float32", "learning_rate": 0.003, "dropout": 0}
    return {"preset": "fast", "label": {"encoder": str(folder / "lens")}, "train": train}


def write_bench(folder, moving, *, lit=(), close=(), narrated=(), wall=(90, 90, 90), seed=0):
    """`moving`, `lit` and `close` name a view, or none with `-`, for each 2 s. `narrated` numbers some of those."""
    folder.mkdir(parents=True)
    for number, view in enumerate(VIEWS):
        grain = np.random.default_rng([seed, number]).integers(-12, 12, (8, 8, 1)).repeat(6, 0).repeat(6, 1)
        with av.open(str(folder / f"{view}.mp4"), "w") as container:
            stream = container.add_stream("libx264", FPS, {"preset": "ultrafast", "crf": "8", "threads": "1"})
            stream.width = stream.height = 48
            for frame in range(len(moving) * SECONDS * FPS):
                clip, step = divmod(frame, SECONDS * FPS)
                picture, left = (grain + wall).astype(np.uint8), 2 + 3 * step * (moving[clip] == view)
                picture[36:44, left : left + 8] = 250
                if lit and lit[clip] == view:
                    picture[:16, :16] = 200, 160, 60
                if close and close[clip] == view:
                    picture[20:28, 20:28] = 60, 90, 220
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            container.mux(stream.encode())
    if narrated:
        rows = [f"{SECONDS * clip},{SECONDS * (clip + 1)},Somebody does step {clip}.\n" for clip in narrated]
        (folder / "narrations.csv").write_text("start,end,text\n" + "".join(rows))
    return folder


def chosen(work, take, name="main"):
    from langview import export

    return "".join(row["view"] for row in export(work, "selections", name=name).to_pylist() if row["take"] == take)
