"""A take's labels, and whether they still follow from its footage, its narrations and the settings."""

import dataclasses
import functools
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.keys import digest
from langview.labeling.combination import Combination, Source
from langview.models.selector.card import read_card
from langview.records import Problem, Take
from langview.scores import Scores
from langview.video.footage import has_returned
from langview.workspace import Run, TakeLabels, TakeSelections, Workspace
from langview.workspace.artifacts import Artifact, RunRequest, State

_REFRESHED = "label-refreshed"
_TRIAL_IMPORT = "import/trial"


def take_labels(
    take: Take, captioners: list[str], scored: tuple[Scores, NDArray[np.object_] | None], rule: Combination | str
) -> TakeLabels:
    """Label the clips of which at least one view has a score. `LabelsArtifact.save` stamps the result.

    A rule's name alone merges sources of equal weight.
    """
    scores, captions = scored
    kept = np.asarray(~np.isnan(scores).all(axis=(1, 2)))
    combination = Combination([Source()] * len(captioners), rule) if isinstance(rule, str) else rule
    best, confidence, weighted = combination.decide(scores[kept])
    return TakeLabels(
        take=take.name,
        spans=[clip.span for clip, keep in zip(take.clips, kept, strict=True) if keep],
        views=[view.name for view in take.views],
        captioners=captioners,
        scores=scores[kept],
        captions=None if captions is None else captions[kept],
        best=best,
        confidence=confidence,
        stamp="",
        scorers=[source.scorer for source in combination.sources if source.scorer],
        weighted=weighted,
    )


@dataclass(frozen=True)
class LabelRecipe:
    """What shapes the labels of every take of a run."""

    settings: str
    """Names the captioners and the settings."""
    statistics: str | None
    """Changes whenever the frozen statistics are worked out anew."""

    @classmethod
    def of(cls, workspace: Workspace, settings: str) -> "LabelRecipe":
        return cls(settings, workspace.frozen.peek(_REFRESHED))

    @classmethod
    def last_used(cls, workspace: Workspace, run: Run) -> "LabelRecipe":
        return cls.of(workspace, (run.settings("label") or {}).get("recipe", ""))

    def key(self, given: str) -> str:
        """The run's captioners do not shape what a file gave, and no statistic shapes a given score."""
        only_scores = given and all(option.startswith("--scores") for option in given.splitlines())
        return "" if only_scores else digest(None if given else self.settings, self.statistics)


@dataclass(frozen=True)
class LabelsArtifact(Artifact):
    run: Run
    take: Take
    recipe: LabelRecipe

    @functools.cached_property
    def stored(self) -> TakeLabels | None:
        """The labels as they were when first asked for."""
        return self.run.labels(self.take.name)

    def made_from(self) -> tuple[str, str] | None:
        return (self.stored.inputs, self.stored.recipe) if self.stored else None

    def inputs(self) -> tuple[str, str]:
        return self._take_key(), self.recipe.key(self.stored.given if self.stored else "")

    def is_whole(self) -> bool:
        return bool(self.stored and self.stored.stamp)

    def problems(self) -> list[Problem]:
        return self.run.problems.read("label", self.take.name)

    def is_stale(self) -> bool:
        if (labels := self.stored) is None:
            return False
        if not self.is_whole() and has_returned(self.take, self.problems()):
            return True
        if labels.inputs:
            return super().is_stale()
        # Older files have only the stamp, and not even that where something is missing.
        if self.recipe.settings and labels.stamp:
            return labels.stamp != self._stamp()
        can_be_rebuilt = {"captioners", "recipe"} <= set(self.run.settings("label") or {})
        return can_be_rebuilt or labels.views != [view.name for view in self.take.views]

    def state(self) -> State:
        needs_none = self.stored is None and not any(clip.narrations for clip in self.take.clips)
        return "done" if needs_none else super().state()

    def save(self, labels: TakeLabels, *, whole: bool, given: str = "") -> None:
        """Store labels with what they were made from. `given` has the options that named their files."""
        stamp, recipe = self._stamp() if whole else "", self.recipe.key(given)
        self.run.save_labels(
            dataclasses.replace(labels, stamp=stamp, inputs=self._take_key(), recipe=recipe, given=given)
        )

    def _take_key(self) -> str:
        return digest(self.take.view_keys, [(clip.span, clip.narrations) for clip in self.take.clips])

    def _stamp(self) -> str:
        narrated = [(clip.span, clip.narrations) for clip in self.take.clips if clip.narrations]
        return digest((self.recipe.settings, self.recipe.statistics), self.take.view_keys, narrated)


def labels_destination(request: RunRequest, would_lose_labels: Callable[[], bool]) -> Run:
    """Give the run to label into. What would cost the run labels that it does not make anew stands beside it."""
    run = request.run
    if request.may_replace or not ((request.is_trial and _learns_from_another(run)) or would_lose_labels()):
        return run
    return request.beside_the_labels()


def _learns_from_another(run: Run) -> bool:
    """With a few labels of its own, such a run would next be trained on those alone."""
    card = None if run.label_files.names() else read_card(run.selector)
    return card is not None and card.settings.get("labels") is None


def is_partial(take: Take, labels: TakeLabels | TakeSelections) -> bool:
    """Say whether a narrated clip that some camera recorded has no label, or no selection."""
    labelled = set(labels.spans)
    return any(
        view.covers(*clip.span)
        for clip in take.clips
        if clip.narrations and clip.span not in labelled
        for view in take.views
    )


def refresh_statistics(workspace: Workspace, name: str = "label") -> None:
    """Forget the frozen statistics of labeling, or one of them, which makes every run's labels stale."""
    workspace.frozen.thaw(name)
    workspace.frozen.thaw(_REFRESHED)
    workspace.frozen.value(_REFRESHED, lambda: uuid.uuid4().hex)


def note_trial_import(workspace: Workspace) -> None:
    workspace.frozen.value(_TRIAL_IMPORT, lambda: True)


def forget_trial_statistics(workspace: Workspace) -> None:
    """What was counted in the few takes of a first `import --limit` must not stand for the dataset."""
    if not workspace.frozen.peek(_TRIAL_IMPORT):
        return
    if workspace.frozen.has_table("label/cider"):
        refresh_statistics(workspace, "label/cider")
    for name in ("label/narrations", "finetune", "evaluate", _TRIAL_IMPORT):
        workspace.frozen.thaw(name)
