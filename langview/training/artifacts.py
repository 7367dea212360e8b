"""A run's selector or step model as an artifact: putting a newly trained one in its place."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic

from langview.io import Location
from langview.keys import digest
from langview.runtime.progress import log
from langview.training.checkpoints import TrainState
from langview.training.figures import sweep_png
from langview.training.ranking import HeldOutScore, Ranking, SweepResult
from langview.training.resources import Resources
from langview.training.search import shown, unsearched
from langview.training.spec import PortableCardT, PortableSpec
from langview.training.sweep import Search, Sweep, SweepOutcome
from langview.training.trainer import Track, fit, measure, publish
from langview.workspace import Run
from langview.workspace.artifacts import ModelArtifact, RunRequest
from langview.workspace.settings import Change, RunSettings


@dataclass(frozen=True)
class HeldOut:
    """The test takes or videos, which play no part in a sweep's choice."""

    takes: int
    changes: Mapping[str, Any]
    """The fields by which a trial's spec has these in place of its validation data."""


@dataclass(frozen=True)
class PortableArtifact(ModelArtifact, Generic[PortableCardT]):
    """A run's model in its portable folder, with the sweep that chose it."""

    COMMAND: ClassVar[str]
    """The one that trains it with no sweep."""
    SWEEP: ClassVar[str]
    """One of `ranking.SWEEPS`."""

    @property
    @abstractmethod
    def folder(self) -> Location: ...

    @abstractmethod
    def whole_card(self) -> PortableCardT | None:
        """Give its card, if the weights that it describes are there too."""

    def key(self) -> str | None:
        card = self.whole_card()
        return card.key if card else None

    def sweep_folders(self) -> dict[str, Any]:
        return {"folder": self.run.folder / self.SWEEP, "logs": self.run.folder / "logs" / self.SWEEP}

    def has_sweep(self) -> bool:
        """Say whether some trial has a result to lose."""
        ranking = Ranking.read(self.run, self.SWEEP)
        return bool(ranking and ranking.counts["done"])

    def sweep_destination(
        self, request: RunRequest, search: Search, changes: Sequence[Change], result: str | None = None
    ) -> Run:
        """Give the run for a sweep whose base differs from this model by `changes`. The searched keys may differ."""
        changes = unsearched(changes, search.keys)
        return self.destination(request, changes + (search.changes(result) if self.has_sweep() else []))

    def train(
        self,
        request: RunRequest,
        spec: PortableSpec[PortableCardT],
        resources: Resources,
        before_publishing: Callable[[TrainState], None] = lambda state: None,
        track: Track | None = None,
    ) -> PortableCardT:
        """Train a spec, and make the result the run's model. One that a sweep chose is copied aside first."""
        if (old := self.whole_card()) and old.swept is not None:
            chosen = ", ".join(f"{key}={shown(value)}" for key, value in old.swept.items())
            self._keep_aside("swept", f"a sweep chose ({chosen})")
        before_publishing(fit(spec, resources, track))
        card = self._publish(request, spec)
        spec.folder.delete_tree() if request.overwrite else spec.checkpoint.delete()
        return card

    def promote(self, request: RunRequest, chosen: RunSettings, sweep: Sweep, outcome: SweepOutcome) -> None:
        """Make a sweep's best trial the run's model, and write its table and plot."""
        if not request.may_replace and (old := self.whole_card()) and old.swept is None:
            self._keep_aside("unswept", f"`{self.COMMAND}` made")
        self._publish(request, outcome.specs[outcome.best])
        chosen.save(self.run, outcome.settings)
        curves = [trial.metrics for trial in outcome.trials]
        self._plot.write_bytes(sweep_png(outcome.ranking, curves, sweep.search.space.identity))
        outcome.ranking.write(self.run, self.SWEEP)
        if request.may_replace:
            outcome.clear_away_others()

    def conclude(
        self, sweep: Sweep, outcome: SweepOutcome, held_out: HeldOut, resources: Resources, problems: int
    ) -> SweepResult:
        """Score the chosen setting's trials on the test data, unless that is done, and give the result."""
        ranking = outcome.ranking
        [rows] = [each.rows for each in ranking.settings if each.is_chosen]
        specs = [outcome.specs[row["trial"]] for row in rows if row["metric"] is not None]
        test = _score(specs, held_out, resources, sweep.metric, ranking.notes.test) if held_out.takes else None
        if test != ranking.notes.test:
            ranking = Ranking(ranking.rows, ranking.notes.model_copy(update={"test": test}))
            ranking.write(self.run, self.SWEEP)
        best = outcome.specs[outcome.best].swept or {}
        return ranking.result(self.run, outcome.ran, best, problems, self._plot.uri, self.folder.uri)

    @property
    def _plot(self) -> Location:
        return self.run.folder / f"{self.SWEEP}.png"

    def _publish(self, request: RunRequest, spec: PortableSpec[PortableCardT]) -> PortableCardT:
        card = publish(spec, self.folder)
        self.record(request)
        return card

    def _keep_aside(self, prefix: str, origin: str) -> None:
        aside = self.folder.parent / f"{prefix}-{self.folder.name}"
        aside.delete_tree()
        self.folder.copy_to(aside)
        log.warning("This replaces the %s that %s. That one is kept in %s.", self.WHAT, origin, aside)


def _score(
    specs: Sequence[PortableSpec[Any]], held_out: HeldOut, resources: Resources, metric: str, known: HeldOutScore | None
) -> HeldOutScore | None:
    trained = [(dataclasses.replace(spec, **held_out.changes), spec.checkpoint) for spec in specs]
    key = digest(metric, [(spec.inputs, checkpoint.name) for spec, checkpoint in trained])
    if known and known.key == key:
        return known
    values = [measures[metric] for measures in measure(trained, resources) if metric in measures]
    return HeldOutScore(key=key, takes=held_out.takes, values=tuple(values)) if values else None
