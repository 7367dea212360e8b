"""A run's selector or step model as an artifact: putting a newly trained one in its place."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic

import pyarrow as pa

from langview.config.sweep import SweepSettings
from langview.io import Location
from langview.runtime.progress import log
from langview.training.checkpoints import TrainState
from langview.training.figures import sweep_png
from langview.training.resources import Resources
from langview.training.search import Point, shown
from langview.training.spec import PortableCardT, PortableSpec
from langview.training.sweep import SweepOutcome, trial_rows
from langview.training.trainer import fit, publish
from langview.workspace.artifacts import ModelArtifact, RunRequest
from langview.workspace.files import parquet_bytes
from langview.workspace.settings import Change, RunSettings, differences


@dataclass(frozen=True)
class SweepResult:
    trials: list[dict[str, Any]]
    """The rows of the `trials` table."""
    ran: int
    """Trials that this call had to train."""
    failed: int
    metric: str
    best_trial: int
    best: dict[str, Any]
    """The best trial's settings, as overrides."""
    problems: int
    plot: str
    path: str
    """The portable folder of the best trial, which is now the run's own."""
    name: str
    """That run: the one named, or the one beside it for trials."""


@dataclass(frozen=True)
class PortableArtifact(ModelArtifact, Generic[PortableCardT]):
    """A run's model in its portable folder, with the sweep that chose it."""

    COMMAND: ClassVar[str]
    """The one that trains it with no sweep."""
    SWEEP: ClassVar[str]
    """Names the sweep's settings, folder, logs and plot."""
    TABLE: ClassVar[str]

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
        return (self.run.folder / self.TABLE).exists()

    def train(
        self,
        request: RunRequest,
        spec: PortableSpec[PortableCardT],
        resources: Resources,
        before_publishing: Callable[[TrainState], None] = lambda state: None,
    ) -> PortableCardT:
        """Train a spec, and make the result the run's model. One that a sweep chose is copied aside first."""
        if (old := self.whole_card()) and old.swept is not None:
            chosen = ", ".join(f"{key}={shown(value)}" for key, value in old.swept.items())
            self._keep_aside("swept", f"a sweep chose ({chosen})")
        before_publishing(fit(spec, resources))
        card = self._publish(request, spec)
        spec.folder.delete_tree() if request.overwrite else spec.checkpoint.delete()
        return card

    def promote(
        self,
        request: RunRequest,
        chosen: RunSettings,
        outcome: SweepOutcome,
        problems: int,
        columns: Point | None = None,
    ) -> SweepResult:
        """Make a sweep's best trial the run's model, and write its table and plot. `columns` are in every row."""
        if not request.may_replace and (old := self.whole_card()) and old.swept is None:
            self._keep_aside("unswept", f"`{self.COMMAND}` made")
        card = self._publish(request, outcome.specs[outcome.best])
        chosen.save(self.run, outcome.settings)
        table = pa.Table.from_pylist(trial_rows(outcome.trials, outcome.best, columns))
        plot = self.run.folder / f"{self.SWEEP}.png"
        (self.run.folder / self.TABLE).write_bytes(parquet_bytes(table))
        plot.write_bytes(sweep_png(outcome.trials, outcome.best, outcome.metric))
        if request.may_replace:
            outcome.clear_away_others()
        return SweepResult(
            trials=table.to_pylist(),
            ran=outcome.ran,
            failed=sum(not trial.is_settled for trial in outcome.trials),
            metric=outcome.metric,
            best_trial=outcome.best,
            best=card.swept or {},
            problems=problems,
            plot=plot.uri,
            path=self.folder.uri,
            name=self.run.name,
        )

    def _publish(self, request: RunRequest, spec: PortableSpec[PortableCardT]) -> PortableCardT:
        card = publish(spec, self.folder)
        self.record(request)
        return card

    def _keep_aside(self, prefix: str, origin: str) -> None:
        aside = self.folder.parent / f"{prefix}-{self.folder.name}"
        aside.delete_tree()
        self.folder.copy_to(aside)
        log.warning("This replaces the %s that %s. That one is kept in %s.", self.WHAT, origin, aside)


def unsearched(changes: list[Change], searched: Collection[str]) -> list[Change]:
    """Leave out the changes to the searched keys, and to what lies below them."""
    return [change for change in changes if not any(f"{change.key}.".startswith(f"{key}.") for key in searched)]


def changes_of_search(old: Mapping[str, Any], new: Mapping[str, Any], result: str | None = None) -> list[Change]:
    """Compare the `sweep` sections of dumped settings, in what shapes the search for `result`."""
    shaping = SweepSettings().recipe(result)
    return differences(*({"sweep": {key: each["sweep"].get(key) for key in shaping}} for each in (old, new)))
