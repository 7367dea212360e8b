"""Telling whether a take's stored labels still follow from its footage, its narrations and the settings."""

import dataclasses
import uuid
from typing import Literal

from langview.keys import digest
from langview.records import Take
from langview.video.footage import has_returned
from langview.workspace import Run, TakeLabels, TakeSelections, Workspace

State = Literal["done", "stale", "failed", "left"]

_REFRESHED = "label-refreshed"


class Stamps:
    def __init__(self, workspace: Workspace, recipe: str) -> None:
        """`recipe` names all the settings that shape a label."""
        self._recipe, self._refreshed = recipe, workspace.frozen.peek(_REFRESHED)

    @classmethod
    def of_run(cls, workspace: Workspace, run: Run) -> "Stamps":
        """Judge by the settings with which the run was last labelled."""
        return cls(workspace, (run.settings("label") or {}).get("recipe", ""))

    def of(self, take: Take) -> str:
        clips = [(clip.span, clip.narrations) for clip in take.clips if clip.narrations]
        return digest((self._recipe, self._refreshed), _views(take), clips)

    def mark(self, take: Take, labels: TakeLabels, *, whole: bool, given: str = "") -> TakeLabels:
        """Note on labels what they came from."""
        stamp = self.of(take) if whole else ""
        return dataclasses.replace(labels, stamp=stamp, inputs=_inputs(take), recipe=self._key(given), given=given)

    def state(self, run: Run, take: Take, labels: TakeLabels | None) -> State:
        if labels is None:
            return "left" if any(clip.narrations for clip in take.clips) else "done"
        if self.is_stale(run, take, labels):
            return "stale"
        return "done" if labels.stamp else "failed" if run.problems.read("label", take.name) else "left"

    def is_stale(self, run: Run, take: Take, labels: TakeLabels) -> bool:
        if not labels.stamp and has_returned(take, run.problems.read("label", take.name)):
            return True
        if labels.inputs:
            return labels.inputs != _inputs(take) or labels.recipe != self._key(labels.given)
        # Older files have only the stamp, and not even that where something is missing.
        if self._recipe and labels.stamp:
            return labels.stamp != self.of(take)
        can_be_rebuilt = {"captioners", "recipe"} <= set(run.settings("label") or {})
        return can_be_rebuilt or labels.views != [view.name for view in take.views]

    def _key(self, given: str) -> str:
        """The run's captioners do not shape what a file gave, and no statistic shapes a given score."""
        only_scores = given and all(option.startswith("--scores") for option in given.splitlines())
        return "" if only_scores else digest(None if given else self._recipe, self._refreshed)


def is_partial(take: Take, labels: TakeLabels | TakeSelections) -> bool:
    """Say whether a narrated clip that some camera recorded has no label, or no selection."""
    labelled = set(labels.spans)
    return any(
        view.covers(*clip.span)
        for clip in take.clips
        if clip.narrations and clip.span not in labelled
        for view in take.views
    )


def _views(take: Take) -> list[tuple[str, str]]:
    return [(view.name, view.key) for view in take.views]


def _inputs(take: Take) -> str:
    return digest(_views(take), [(clip.span, clip.narrations) for clip in take.clips])


def refresh_statistics(workspace: Workspace, name: str = "label") -> None:
    """Forget the frozen statistics of labeling, or one of them, which makes every run's labels stale."""
    workspace.frozen.thaw(name)
    workspace.frozen.thaw(_REFRESHED)
    workspace.frozen.value(_REFRESHED, lambda: uuid.uuid4().hex)
