"""Running a streaming stage over spans that are not a take's clips: windows for the encoder, steps for a captioner."""

from collections.abc import Sequence
from dataclasses import dataclass

from langview.inference.pipeline import run_here, run_stages
from langview.inference.stage import Stage
from langview.metrics.segments import Floats
from langview.records import Clip, Problem, Take, View
from langview.workspace import Picked, Value, Workspace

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
        takes = _AsTakes(self.workspace, stage, errands)
        picked: Picked = dict.fromkeys(map(str, range(len(errands))))
        if self.on_ray:
            result = run_stages(takes, [stage], picked, self.decoder)
        else:
            result = run_here(takes, stage, picked, self.decoder)
        return [
            problem.model_copy(update={"take": errands[int(number)].take, "stage": STAGE})
            for number, problems in result.problems.items()
            for problem in problems
        ]

    def answers(self, stage: Stage, errand: Errand) -> list[Value | None]:
        stored = self.workspace.outputs(stage.key).read(errand.view)
        return [stored.get((start, end, "")) for start, end in errand.spans.tolist()]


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
