"""Stored results that know what they were made from, whether they are stale, and whether they may be replaced."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

from langview.errors import InputError
from langview.records import Problem
from langview.runtime.progress import log
from langview.workspace import Picked, Run, Workspace
from langview.workspace.settings import Change, differences, listed

State: TypeAlias = Literal["done", "stale", "failed", "left"]

_ORIGINS = "origins"


class Artifact(ABC):
    """A stored result: a take's labels, selections or cut, or a run's trained model."""

    @abstractmethod
    def made_from(self) -> object | None:
        """Give the keys of the inputs and settings that are stored with it, or None where it was never made."""

    @abstractmethod
    def inputs(self) -> object:
        """Give the same keys as they would be if it were made now, or None where that cannot be told."""

    def is_whole(self) -> bool:
        """Say whether nothing is missing from it, as something is after a trial or a failure."""
        return True

    def problems(self) -> Sequence[Problem]:
        return ()

    def is_stale(self) -> bool:
        made_from = self.made_from()
        return made_from is not None and made_from != self.inputs()

    def state(self) -> State:
        if self.made_from() is None:
            return "left"
        if self.is_stale():
            return "stale"
        return "done" if self.is_whole() else "failed" if self.problems() else "left"


@dataclass(frozen=True)
class RunRequest:
    """What a call was asked to do."""

    run: Run
    overwrite: bool
    picked: Picked
    is_trial: bool
    """Whether `--takes` or `--limit` left anything out."""
    files: Mapping[str, str | None] = field(default_factory=dict)
    """By option, the files that it learns from."""
    dry_run: bool = False

    @classmethod
    def of(cls, workspace: Workspace, name: str, takes: str | None, limit: int | None, overwrite: bool) -> "RunRequest":
        run, picked = workspace.run(name), workspace.pick(takes, limit)
        return cls(run, overwrite, picked, picked != workspace.pick())

    @property
    def may_replace(self) -> bool:
        return self.overwrite or self.run.is_trial

    def beside(self, what: str) -> Run:
        trial = self.run.trial
        log.warning(
            "To keep the %s of the run %r, this goes into the run %r. To replace instead, add --overwrite.",
            what,
            self.run.name,
            trial.name,
        )
        if not self.dry_run:
            trial.selection_files.folder.delete_tree()  # the last trial's, which would be stale
        return trial

    def beside_the_labels(self) -> Run:
        """Give the run for trials without the last one's labels, and with the tuned captioners of this one."""
        trial = self.beside("labels")
        trial.label_files.folder.delete_tree()
        trial.problems.replace_all("label", [])
        trial.save_settings("finetune", self.run.settings("finetune") or {})
        return trial


@dataclass(frozen=True)
class ModelArtifact(Artifact):
    """A run's trained model. It is costly, so a request may replace it only by the rules here."""

    WHAT: ClassVar[str]
    """What messages and `origins.json` call it."""

    run: Run

    @abstractmethod
    def key(self) -> str | None:
        """Name its weights, or give None where the run has no whole model."""

    def destination(self, request: RunRequest, changes: Sequence[Change]) -> Run:
        """Give the run for a model that differs from this one by `changes`: this run, or the one beside it.

        A model may be trained anew on newer data by the same settings. What a trial made gives way to a wider call.

        Raises:
            InputError: Other settings or files would replace it, and `overwrite` is not set.
        """
        run = self.run
        if request.may_replace or (key := self.key()) is None:
            return run
        origin = (run.settings(_ORIGINS) or {}).get(self.WHAT, {})
        origin = origin if origin.get("key") == key else {}
        changes = [*changes, *differences(origin.get("files", request.files), request.files)]
        earlier = origin.get("trial")
        if earlier is not None and _covers(request.picked, earlier) and (request.picked != earlier or not changes):
            return run
        if request.is_trial:
            return request.beside(self.WHAT)
        if changes:
            raise InputError(
                f"{run.folder}: this would replace the {self.WHAT} of the run {run.name!r}, as it changes "
                f"{listed(changes)}. Give another --name to keep both, or --overwrite to replace it."
            )
        return run

    def check_footage(self, request: RunRequest, absent: Sequence[Problem], stage: str) -> None:
        """Refuse to be replaced while footage is away that was there when `stage` made this model."""
        if request.overwrite or self.run.is_trial:
            return
        for problem in absent:
            if problem.view not in {known.view for known in self.run.problems.read(stage, problem.take)}:
                raise InputError(
                    f"{problem.reason} Without it, this would replace the {self.WHAT} of the run {self.run.name!r}. "
                    "Bring it back, remove it with `langview import --prune`, or add --overwrite."
                )

    def record(self, request: RunRequest) -> None:
        """Note that the model which the run now has was made by this request."""
        origin = {"key": self.key(), "trial": request.picked if request.is_trial else None, "files": request.files}
        self.run.save_settings(_ORIGINS, (self.run.settings(_ORIGINS) or {}) | {self.WHAT: origin})


def command(verb: str, workspace: Workspace, run: Run, options: str = "") -> str:
    """Write a command as a message quotes it."""
    name = "" if run.name == "main" else f"--name {run.name}"
    return f"`{' '.join(filter(None, ['langview', verb, shlex.quote(str(workspace.root)), name, options]))}`"


def _covers(wide: Picked, narrow: Picked) -> bool:
    def reaches(ours: int | None, theirs: int | None) -> bool:
        return ours is None or (theirs is not None and ours >= theirs)

    return all(take in wide and reaches(wide[take], limit) for take, limit in narrow.items())
