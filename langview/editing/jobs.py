"""Cutting one take of a workspace, wherever that runs, and knowing that it is done."""

import contextlib
from dataclasses import dataclass

from langview.config import Settings
from langview.editing.scores import Scores
from langview.editing.steps import StepPredictor, with_steps
from langview.editing.windows import Selector, Windows
from langview.editing.write import STAGE, write_cut
from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.models.selector.card import Card
from langview.records import Problem, Step, Take
from langview.workspace import Workspace
from langview.workspace.files import json_bytes, read_json

_FORMAT = 2


@dataclass(frozen=True)
class Model:
    """A selector that is yet to be loaded."""

    folder: Location
    card: Card

    def load(self) -> Selector:
        from langview.models.selector.inference import Selector

        return Selector(self.folder, self.card)


@dataclass(frozen=True)
class TakeCut:
    take: str
    path: str
    duration: float
    shots: int
    chapters: int
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    take: str
    out: Location
    scores: Scores | Model
    steps: list[Step] | StepPredictor | None
    settings: Settings
    inputs: tuple[Location, ...]

    def earlier(self, take: Take) -> TakeCut | None:
        """Give the cut that is there already, if it was made from the same inputs and settings."""
        with contextlib.suppress(InputError, FileNotFoundError, KeyError, TypeError):
            record = read_json(self._record)
            if (
                (record["format"], record["stamp"]) == (_FORMAT, self._stamp(take))
                and self.out.exists()
                and record["fingerprint"] == self.out.fingerprint()
                and all(Location(file).exists() for file in record["chapter_files"])
            ):
                return TakeCut(**record["cut"], problems=tuple(Problem(**problem) for problem in record["problems"]))
        return None

    def do(self) -> TakeCut:
        take = self.workspace.take(self.take)
        stamp = self._stamp(take)
        scores, steps, unnamed = self.scores, self.steps, list[Problem]()
        if isinstance(scores, Model):
            scores = self.windows(take, scores).scores()
        if isinstance(steps, StepPredictor):
            steps, unnamed = steps.of(take, scores, self.settings)
        self._record.delete()  # or after a crash, the old record would vouch for the new file
        result, unmet = write_cut(with_steps(take, steps), scores, self.out, self.settings, self.inputs)
        unmet = _left_out(take) + unmet
        counts = {"duration": result.duration, "shots": len(result.shots), "chapters": len(result.chapters)}
        fields = {"take": self.take, "path": self.out.uri, **counts}
        if not unnamed and not any(problem.view for problem in unmet):  # what could not be read is tried again
            record = {"format": _FORMAT, "stamp": stamp, "cut": fields, "chapter_files": result.chapter_files}
            record |= {"fingerprint": self.out.fingerprint(), "problems": [problem.model_dump() for problem in unmet]}
            self._record.write_bytes(json_bytes(record))
        return TakeCut(
            self.take, self.out.uri, result.duration, len(result.shots), len(result.chapters), (*unnamed, *unmet)
        )

    def windows(self, take: Take, model: Model) -> Windows:
        return Windows(
            take, model.load(), self.settings.cut.window_seconds, self.workspace.root / "cutting" / "windows"
        )

    @property
    def _record(self) -> Location:
        # By the file and not by the run: of two runs that write one file, only the later has it.
        return self.workspace.root / "cutting" / f"{digest(self.out.uri)}.json"

    def _stamp(self, take: Take) -> str:
        scores, steps = self.scores, self.steps
        return digest(
            take.model_dump(mode="json", exclude={"clips": True, "views": {"__all__": {"poses"}}}),
            self.settings.cut.recipe(),
            scores.card.key if isinstance(scores, Model) else [scores.spans, scores.values.tolist()],
            steps.key(self.settings) if isinstance(steps, StepPredictor) else steps and [s.model_dump() for s in steps],
        )


def _left_out(take: Take) -> list[Problem]:
    """Name what import could not place in time. It gave the causes."""
    names = [f"the view {view.name!r}" for view in take.views if not view.placed]
    names += [file.uri for track in take.tracks for file in track.unplaced]
    reasons = (f"{name} could not be placed in time, and is left out of the cut." for name in names)
    return [Problem(take=take.name, stage=STAGE, reason=reason) for reason in reasons]
