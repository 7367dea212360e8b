"""Running a streaming stage over spans that are not a take's clips: windows for the encoder, steps for a captioner."""

import functools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from langview.errors import describe
from langview.media.frames import MissingFrame
from langview.progress import progress
from langview.records import Clip, Problem, Span, Take, View
from langview.steps.segments import Floats
from langview.streaming.decode import clip_frames
from langview.streaming.pipeline import run_stages
from langview.streaming.problems import grouped
from langview.streaming.stage import Request, Stage
from langview.streaming.units import units_of
from langview.workspace import Value, Workspace

STAGE = "steps"


@dataclass(frozen=True, eq=False)
class Errand:
    """Spans of one view, in order. The stage is put the empty query about each."""

    take: str
    view: View
    spans: Floats

    def as_take(self, name: str, stage: Stage) -> Take:
        seen = [span for span in self.spans.tolist() if stage.frames.sees(self.view, span)]
        return Take(name=name, views=(self.view,), clips=tuple(Clip(start=start, end=end) for start, end in seen))


def every_clip(take: Take) -> Sequence[Sequence[str]]:
    """Put the empty query, which asks a captioner for a caption."""
    return [("",)] * len(take.clips)


@dataclass(frozen=True)
class Asker:
    """Keeps the answers in a workspace, and asks only for what is missing."""

    workspace: Workspace
    decoder: str
    on_ray: bool
    """One take is done sooner in this process than Ray would start."""

    def ask(self, stage: Stage, errands: Sequence[Errand]) -> list[Problem]:
        if not self.on_ray:
            return self._ask_here(stage, errands)
        takes = _AsTakes(self.workspace, stage, errands)
        found = run_stages(takes, [stage], dict.fromkeys(map(str, range(len(errands)))), self.decoder).problems
        return [
            problem.model_copy(update={"take": errands[int(number)].take, "stage": STAGE})
            for number, problems in found.items()
            for problem in problems
        ]

    def answers(self, stage: Stage, errand: Errand) -> list[Value | None]:
        stored = self.workspace.outputs(stage.key).read(errand.view)
        return [stored.get((start, end, "")) for start, end in errand.spans.tolist()]

    def _ask_here(self, stage: Stage, errands: Sequence[Errand]) -> list[Problem]:
        outputs, model, problems = self.workspace.outputs(stage.key), functools.cache(stage.load), []
        work = []
        for errand in errands:
            take, known = errand.as_take(errand.take, stage), outputs.answered(errand.view)
            for unit in units_of(take, [stage.frames], None):
                if spans := [take.clips[at].span for at in unit.clips if (*take.clips[at].span, "") not in known]:
                    work.append((errand, unit.window, spans))
        with progress(stage.name, sum(len(spans) for *_, spans in work), "clip-views") as advance:
            for errand, window, spans in work:
                failed: dict[Span, str] = {}
                requests: dict[Span, Request] = {}
                for span, frames in zip(
                    spans, clip_frames(errand.view, spans, [stage.frames], self.decoder)[0], strict=True
                ):
                    if isinstance(frames, MissingFrame):
                        failed[span] = frames.reason
                    else:
                        requests[span] = Request(frames, span[1] - span[0], ("",))
                answers = {}
                replies = model().answer([*requests.values()]) if requests else []
                for span, answer in zip(requests, replies, strict=True):
                    if isinstance(answer, Exception):
                        failed[span] = f"{stage.name}: {describe(answer)[:500]}"
                    else:
                        answers[*span, ""] = answer[""]
                if answers:
                    outputs.write(outputs.part(errand.view.key, window, uuid.uuid4().hex), answers)
                problems += grouped(errand.take, errand.view.name, STAGE, failed)
                advance(len(spans))
        return problems


class _AsTakes(Workspace):
    """The workspace as the pipeline is to see it: each errand a take, named by its number."""

    def __init__(self, workspace: Workspace, stage: Stage, errands: Sequence[Errand]) -> None:
        super().__init__(workspace.root)
        self._stage = stage
        self._errands = [
            Errand(errand.take, errand.view.model_copy(update={"poses": ()}), errand.spans) for errand in errands
        ]

    def take(self, name: str) -> Take:
        return self._errands[int(name)].as_take(name, self._stage)
