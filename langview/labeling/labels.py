"""Putting one take's labels together."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langview.inference.stage import Stage
from langview.labeling.consensus import RULES, confidence
from langview.labeling.scorers import Scored, Scorer
from langview.records import Take
from langview.workspace import TakeLabels, Workspace


def scores_from_outputs(workspace: Workspace, take: Take, stages: Sequence[Stage], scorer: Scorer) -> Scored:
    """Score a take by its stored model outputs: clips x captioners x views."""
    answers = (workspace.outputs(stage.key).read(view) for stage in stages for view in take.views)
    scores, captions = scorer.score(take, answers)
    shape = len(stages), len(take.views), len(take.clips)
    return (
        scores.reshape(shape).transpose(2, 0, 1),
        None if captions is None else captions.reshape(shape).transpose(2, 0, 1),
    )


def unfinished_clips(take: Take, stages: Sequence[Stage], scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the narrated clips that lack a score which another try could bring."""
    unfinished = np.zeros(len(take.clips), bool)
    for index, captioner, view in np.argwhere(np.isnan(scores)).tolist():
        clip = take.clips[index]
        unfinished[index] |= bool(clip.narrations) and stages[captioner].frames.sees(take.views[view], clip.span)
    return unfinished


def take_labels(take: Take, captioners: list[str], scored: Scored, rule: str) -> TakeLabels:
    """Label the clips of which at least one view has a score. `Stamps` marks the result."""
    scores, captions = scored
    kept = np.asarray(~np.isnan(scores).all(axis=(1, 2)))
    best = RULES[rule](scores[kept])
    return TakeLabels(
        take=take.name,
        spans=[clip.span for clip, keep in zip(take.clips, kept, strict=True) if keep],
        views=[view.name for view in take.views],
        captioners=captioners,
        scores=scores[kept],
        captions=None if captions is None else captions[kept],
        best=best,
        confidence=confidence(scores[kept], best),
        stamp="",
    )
