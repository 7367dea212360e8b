import importlib.util

import pytest

from langview.config import Settings
from langview.config.outputs import CutSettings
from langview.editing.plan import canvas_for
from langview.records import Take
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from langview.video.render import render_mp4
from langview.video.render.edit import Edit, Shot
from tests.support.videos import decoded

needs_decord = pytest.mark.skipif(importlib.util.find_spec("decord") is None, reason="decord has no wheel here")


@pytest.fixture(params=["pyav", pytest.param("decord", marks=needs_decord), "cut"])
def shown(request, tmp_path):
    """Give a view's RGB pictures at some times, at its own size: from each decoder, and from a cut of it."""

    def read(view, times):
        if request.param != "cut":
            pictures = list(read_frames(view, times, (view.width, view.height), request.param))
            assert not [picture for picture in pictures if isinstance(picture, MissingFrame)]
            return pictures
        take = Take(name="take", views=[view], clips=[])
        settings = CutSettings(width=view.width, height=view.height, crf=10)
        canvas = canvas_for(take, settings)
        whole = Settings.model_construct(cut=settings)
        render_mp4(Edit(take, canvas, (Shot(0, canvas.frames, view),)), tmp_path / "cut.mp4", whole)
        pictures = decoded(tmp_path / "cut.mp4")
        return [pictures[int(time * canvas.rate + 1e-6)] for time in times]

    return read
