"""A summary for each step that no step model wrote: the first captioner's caption of its best view."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langview import runtime
from langview.config import Settings
from langview.datasets.values import tidy
from langview.inference.stage import Stage
from langview.models.captioners.engines import captioner_stage, resolve
from langview.models.captioners.finetuning.card import with_tuning
from langview.models.steps.asking import Asker, Errand, every_clip
from langview.models.steps.segments import Floats, Segments, intersections
from langview.records import Problem, Take
from langview.workspace import Run, Workspace


@dataclass(frozen=True, eq=False)
class Unsummarised:
    take: Take
    spans: Floats
    merit: Floats
    """Steps x views."""

    def errands(self, stage: Stage) -> list[tuple[list[int], Errand]]:
        """Give each step to the best of the views that were recording, and the steps that each view got."""
        views = self.take.views
        sees = np.array([[stage.frames.sees(view, span) for view in views] for span in self.spans.tolist()])
        best = np.where(sees, self.merit, -1).argmax(1)
        steps = {view: np.flatnonzero(best == view).tolist() for view in np.unique(best).tolist()}
        return [(own, Errand(self.take.name, views[view], self.spans[own])) for view, own in steps.items()]


def merit_by_step(spans: Floats, windows: Floats, merit: Floats) -> Floats:
    return intersections(spans, windows) @ merit


def first_sentence(caption: str) -> str:
    """A captioner often runs on until its tokens are spent, in the middle of a later sentence."""
    return re.split(r"(?<=[a-z]{2}[.!?]) (?=[A-Z])", tidy(caption), maxsplit=1)[0]


def summary_stage(settings: Settings, asker: Asker, tuned_in: tuple[Workspace, Run] | None) -> Stage:
    hardware = runtime.current_hardware(settings.wants_gpus)
    captioner = resolve(settings.captioners[0], settings.label, asker.workspace, hardware)
    if tuned_in is not None:
        (captioner,) = with_tuning([captioner], settings, *tuned_in)
    return captioner_stage(captioner, hardware, every_clip, asker.workspace)


def summarise(takes: Sequence[Unsummarised], stage: Stage, asker: Asker) -> tuple[list[Segments], list[Problem]]:
    errands = [each.errands(stage) for each in takes]
    problems, summarised = asker.ask(stage, [errand for own in errands for _, errand in own]), []
    for each, own in zip(takes, errands, strict=True):
        texts = [""] * len(each.spans)
        for steps, errand in own:
            for step, caption in zip(steps, asker.answers(stage, errand), strict=True):
                texts[step] = first_sentence(caption) if isinstance(caption, str) else ""
        summarised.append(Segments.of(each.spans, texts, each.take.duration))
    return summarised, problems
