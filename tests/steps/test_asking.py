"""Models that run in the process that asks."""

import numpy as np

from langview import runtime
from langview.config import load_settings
from langview.inference.stage import Stage
from langview.models.steps.asking import Asker, Errand
from langview.models.steps.predicting import steps_of_take
from langview.runtime.hardware import Hardware, Node
from langview.video.sampling import FrameSpec
from tests.support import selectors


def test_a_model_is_closed_once_it_has_answered(tmp_path):
    workspace, _ = selectors.lamp_workspace(tmp_path, [selectors.TAKES[1]])
    events = []

    class Engine:
        def answer(self, requests):
            events.append("asked")
            return [{"": f"{request.seconds} s"} for request in requests]

        def close(self):
            events.append("closed")

    stage, asker = Stage("engine", "key", FrameSpec(1, 16), Engine), Asker(workspace, "auto", on_ray=False)
    errand = Errand("b", workspace.take("b").views[0], np.array([[0.0, 1], [1, 3]]))
    for _ in range(2):
        assert not asker.ask(stage, [errand])
    assert asker.answers(stage, errand) == ["1.0 s", "2.0 s"]
    assert events == ["asked", "closed"]


def test_one_take_is_encoded_here_though_only_other_nodes_have_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(runtime, "current_hardware", lambda *_: Hardware((Node(2, 0, 0), Node(8, 1, 0))))
    workspace, given = selectors.lamp_workspace(tmp_path, [selectors.TAKES[1]])
    steps, problems = steps_of_take(workspace.take("b"), load_settings(given, {"steps.summaries": False}))
    assert steps and not problems
