"""Cutting one take of a workspace, wherever that runs, and knowing that it is done."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langview.config import Settings
from langview.editing.scores import Scores, from_selector
from langview.editing.steps import StepPredictor, with_steps
from langview.editing.write import STAGE, write_cut
from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.models.selector.sources import SelectorSource
from langview.records import Problem, Span, Step, Take
from langview.workspace import Workspace
from langview.workspace.artifacts import Artifact
from langview.workspace.files import json_bytes, read_json

_FORMAT = 2


@dataclass(frozen=True)
class TakeCut:
    take: str
    path: str
    duration: float
    shots: int
    chapters: int
    problems: tuple[Problem, ...]
    follows: str = ""
    """`labels`, `selections`, `scores`, `ready`, `own` for the run's selector, or where another came from."""
    corrected_shots: Sequence[int] = ()
    """The places, from 0, of the shots that show a view which people chose."""


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    take: str
    out: Location
    scores: Scores | None
    steps: list[Step] | StepPredictor | None
    settings: Settings
    inputs: tuple[Location, ...]
    selector: SelectorSource | None = None
    """Scores the whole take where there are no `scores`, and otherwise the gaps between them."""
    corrections: Mapping[Span, Sequence[str]] = field(default_factory=dict)
    follows: str = ""

    def do(self) -> TakeCut:
        take = self.workspace.take(self.take)
        artifact = CutArtifact(self, take)
        stamp = artifact.inputs()
        scores, steps, unnamed = self.scores, self.steps, list[Problem]()
        if self.selector:
            scores = from_selector(take, self.selector, self.settings, self.workspace.output_cache, scores)
        assert scores is not None
        scores = replace(scores, corrections=self.corrections)
        if isinstance(steps, StepPredictor):
            steps, unnamed = steps.of(take, scores, self.settings)
        artifact.file.delete()  # or after a crash, the old record would vouch for the new file
        result, unmet = write_cut(with_steps(take, steps), scores, self.out, self.settings, self.inputs)
        problems = (*unnamed, *_left_out(take), *unmet)
        counts = result.duration, len(result.shots), len(result.chapters)
        cut = TakeCut(self.take, self.out.uri, *counts, problems, self.follows, list(result.corrected_shots))
        if not unnamed and not any(problem.view for problem in problems):  # what could not be read is tried again
            artifact.save(cut, stamp, result.chapter_files)
        return cut


@dataclass(frozen=True)
class CutArtifact(Artifact):
    job: Job
    take: Take

    @property
    def file(self) -> Location:
        """Where its record is. That goes by the output: of two runs that write one file, only the later has it."""
        return self.job.workspace.root / "cutting" / f"{digest(self.job.out.uri)}.json"

    @functools.cached_property
    def _record(self) -> Any:
        return read_json(self.file)

    def made_from(self) -> str | None:
        return self._record["stamp"] if self._record and self._record["format"] == _FORMAT else None

    def inputs(self) -> str:
        scores, steps, settings = self.job.scores, self.job.steps, self.job.settings
        selector, corrections = self.job.selector and self.job.selector.key, self.job.corrections
        return digest(
            self.take.model_dump(mode="json", exclude={"clips": True, "views": {"__all__": {"poses"}}}),
            settings.cut.recipe(),
            [scores.spans, scores.values.tolist(), *filter(None, [selector])] if scores else selector,
            steps.key(settings) if isinstance(steps, StepPredictor) else steps and [s.model_dump() for s in steps],
            *([list(corrections.items())] if corrections else []),
        )

    def is_whole(self) -> bool:
        files = self.job.out, *map(Location, self._record["chapter_files"])
        return all(file.exists() for file in files) and self._record["fingerprint"] == self.job.out.fingerprint()

    def current(self) -> TakeCut | None:
        """Give the cut that is there, if it is up to date. A damaged record only means cutting again."""
        with contextlib.suppress(InputError, FileNotFoundError, KeyError, TypeError):
            if self.state() == "done":
                problems = tuple(Problem(**problem) for problem in self._record["problems"])
                return TakeCut(**self._record["cut"], problems=problems)
        return None

    def save(self, cut: TakeCut, stamp: str, chapter_files: Sequence[str]) -> None:
        fields = {name: value for name, value in vars(cut).items() if name != "problems"}
        record = {"format": _FORMAT, "stamp": stamp, "cut": fields, "chapter_files": chapter_files}
        record |= {"fingerprint": self.job.out.fingerprint(), "problems": [each.model_dump() for each in cut.problems]}
        self.file.write_bytes(json_bytes(record))


def _left_out(take: Take) -> list[Problem]:
    """Name what import could not place in time. It gave the causes."""
    names = [f"the view {view.name!r}" for view in take.views if not view.placed]
    names += [file.uri for track in take.tracks for file in track.unplaced]
    reasons = (f"{name} could not be placed in time, and is left out of the cut." for name in names)
    return [Problem(take=take.name, stage=STAGE, reason=reason) for reason in reasons]
