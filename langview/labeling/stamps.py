"""Telling whether a take's stored labels still follow from its footage, its narrations and the settings."""

import uuid
from typing import Literal

from langview.keys import digest
from langview.records import Take
from langview.workspace import Run, TakeLabels, Workspace

State = Literal["done", "stale", "failed", "left"]

_REFRESHED = "label-refreshed"


class Stamps:
    def __init__(self, workspace: Workspace, recipe: str) -> None:
        """`recipe` names all the settings that shape a label."""
        self._base = recipe, workspace.frozen.peek(_REFRESHED)

    def of(self, take: Take) -> str:
        views = [(view.name, view.key) for view in take.views]
        return digest(self._base, views, [(clip.span, clip.narrations) for clip in take.clips if clip.narrations])

    def state(self, run: Run, take: Take, labels: TakeLabels | None) -> State:
        if labels is None:
            return "left" if any(clip.narrations for clip in take.clips) else "done"
        if labels.stamp:
            return "done" if labels.stamp == self.of(take) else "stale"
        return "failed" if run.problems.read("label", take.name) else "left"


def refresh_statistics(workspace: Workspace) -> None:
    """Forget the frozen statistics of labeling, which makes every run's labels stale."""
    workspace.frozen.thaw("label")
    workspace.frozen.thaw(_REFRESHED)
    workspace.frozen.value(_REFRESHED, lambda: uuid.uuid4().hex)
