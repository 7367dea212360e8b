"""Models that run in the process that asks."""

from langview import runtime
from langview.config import load_settings
from langview.models.steps.predicting import steps_of_take
from langview.runtime.hardware import Hardware, Node
from tests.support import selectors


def test_one_take_is_encoded_here_though_only_other_nodes_have_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(runtime, "current_hardware", lambda *_: Hardware((Node(2, 0, 0), Node(8, 1, 0))))
    workspace, given = selectors.lamp_workspace(tmp_path, [selectors.TAKES[1]])
    steps, problems = steps_of_take(workspace.take("b"), load_settings(given, {"steps.summaries": False}))
    assert steps and not problems
