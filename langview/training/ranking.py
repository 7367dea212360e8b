"""A sweep's table of trials, finished or not, and what follows from it: its settings by rank, and which differ."""

import functools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import pyarrow as pa
from pydantic import Field

from langview.metrics.repeats import LEVEL, effect_p_value, tied_with
from langview.records import Record
from langview.training.search import SEED, Point, shown
from langview.workspace import Run
from langview.workspace.files import notes_of, parquet_bytes, read_parquet

Row: TypeAlias = dict[str, Any]

SWEEPS = ("sweep", "step-sweep", "label-sweep")
"""The kinds that a run may have. Each names its settings, its folder and its plot."""
SWEEP_TABLES = tuple(kind.replace("sweep", table) for kind in SWEEPS for table in ("trials", "settings"))
_NO_ROWS = {
    "trials": {
        "trial": "int64",
        "pose_bin_degrees": "double",
        "pose_weight": "double",
        "metric": "double",
        SEED: "int64",
    },
    "settings": {"rank": "int64", "mean": "double", "std": "double", "seeds": "int64"},
}
_OUTCOME = ("trial", SEED, "metric", "status", "epochs_run", "best")


class HeldOutScore(Record):
    """How the chosen setting did on takes that played no part in the choice."""

    key: str
    """Names the weights and the takes."""
    takes: int
    values: tuple[float, ...]
    """A seed each."""


class Notes(Record):
    """What the table's footer holds."""

    metric: str
    keys: tuple[str, ...]
    """Those that are searched."""
    planned: int
    """The number of trials, with those that Optuna has yet to propose."""
    test: HeldOutScore | None = None
    tied: tuple[int, ...] | None = None
    """For a sweep that has no seeds: the trials that the takes cannot tell from the best."""
    effects: dict[str, float] = Field(default_factory=dict)
    """For such a sweep: by key, the p of its having no effect."""


@dataclass(frozen=True)
class SweepResult:
    trials: list[dict[str, Any]]
    """The rows of the `trials` table."""
    ran: int
    """Trials that this call had to run."""
    failed: int
    metric: str
    best_trial: int | None
    """The best of the chosen setting's seeds. None in a dry run, as are `plot` and `path`."""
    best: dict[str, Any]
    """The chosen setting, as overrides."""
    problems: int
    plot: str | None
    path: str | None
    """The portable folder of the best trial, which is now the run's own. A sweep of labeling settings has none."""
    name: str
    """That run: the one named, or the one beside it for trials."""
    settings: list[dict[str, Any]]
    """The rows of the `settings` table, the highest mean first."""
    keys: list[str]
    """The searched columns of both tables."""
    left: int
    """Trials that the next call would run."""
    effects: dict[str, float]
    """For each searched key that could be tested, the p of its having no effect."""
    verdict: list[str]
    """In sentences: which settings cannot be told from the best, which keys matter, and the score on test takes."""


@dataclass(frozen=True)
class Setting:
    point: Point
    rows: Sequence[Row]
    """Its trials."""

    @property
    def values(self) -> list[float]:
        return [row["metric"] for row in self.rows if row["metric"] is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values) if self.values else None

    @property
    def std(self) -> float | None:
        return _std(self.values)

    @property
    def is_chosen(self) -> bool:
        return any(row["best"] for row in self.rows)

    @property
    def sort_key(self) -> tuple[bool, bool, float]:
        """Order settings. One lucky seed must not beat a mean over all, and rounding must not break a tie."""
        return bool(self.values), len(self.values) == len(self.rows), round(self.mean or 0, 9)


@dataclass(frozen=True)
class Ranking:
    rows: list[Row]
    """A trial each. One is marked `best` once the sweep has ended."""
    notes: Notes

    @classmethod
    def read(cls, run: Run, kind: str) -> Self | None:
        file = run.folder / _file_name(kind)
        if not file.exists():
            return None
        table = read_parquet(file)
        rows = table.to_pylist()
        if table.schema.metadata:
            return cls(rows, Notes.model_validate(notes_of(table)))
        # A table with no footer is of a finished sweep, whose settings say the rest.
        stored, of_steps = run.settings(kind) or {}, kind == "step-sweep"
        seed = stored.get("steps" if of_steps else "train", {}).get(SEED, 0)
        keys = [key for key in rows[0] if key not in _OUTCOME and len({row[key] for row in rows}) > 1]
        metric = "soda_d" if of_steps else stored.get("sweep", {}).get("metric", "metric")
        rows = [row | {SEED: row.get(SEED, seed)} for row in rows]
        return cls(rows, Notes(metric=metric, keys=tuple(keys), planned=len(rows)))

    def write(self, run: Run, kind: str) -> None:
        data = parquet_bytes(pa.Table.from_pylist(self.rows), self.notes.model_dump(mode="json"))
        (run.folder / _file_name(kind)).write_bytes(data)

    @property
    def best_trial(self) -> int | None:
        return next((row["trial"] for row in self.rows if row["best"]), None)

    @property
    def counts(self) -> dict[str, int]:
        """How many trials are done, failed and left."""
        found = Counter(row["status"] for row in self.rows)
        done = found["finished"] + found["stopped"] + found["skipped"]
        return {"done": done, "failed": found["failed"], "left": self.notes.planned - done - found["failed"]}

    @functools.cached_property
    def settings(self) -> list[Setting]:
        """The highest mean comes first."""
        groups: dict[tuple[Any, ...], list[Row]] = {}
        for row in self.rows:
            groups.setdefault(tuple(row[key] for key in self.notes.keys), []).append(row)
        found = [Setting(dict(zip(self.notes.keys, values, strict=True)), rows) for values, rows in groups.items()]
        found.sort(key=lambda setting: named(setting.point))  # so that the order of the trials decides no tie
        return sorted(found, key=lambda setting: (setting.sort_key, setting.is_chosen), reverse=True)

    @functools.cached_property
    def tied(self) -> list[bool | None]:
        """For each setting, whether it cannot be told from the first. None where the two were not compared."""
        if self.notes.tied is not None:
            return [each.rows[0]["trial"] in self.notes.tied if each.values else None for each in self.settings]
        compared = self._compared
        marks = iter(tied_with(compared[0].values, [each.values for each in compared]) if compared else ())
        return [next(marks) if each in compared else None for each in self.settings]

    @functools.cached_property
    def effects(self) -> dict[str, float]:
        """For each key that could be tested, the p of its having no effect, times the number of such keys."""
        found = {}
        for key in self.notes.keys if self._compared else ():
            groups: dict[tuple[Any, ...], list[list[float]]] = {}
            for each in self._compared:
                groups.setdefault(tuple((each.point | {key: None}).values()), []).append(each.values)
            if (p := effect_p_value(list(groups.values()))) is not None:
                found[key] = p
        return self.notes.effects | {key: min(1.0, p * len(found)) for key, p in found.items()}

    def setting_rows(self) -> list[Row]:
        """Give the rows of the `settings` table."""
        test, rows = self.notes.test.values if self.notes.test else (), []
        for rank, (each, tied) in enumerate(zip(self.settings, self.tied, strict=True), 1):
            tested = test if each.is_chosen else ()
            rows.append(
                {"rank": rank}
                | {key: value for key, value in each.rows[0].items() if key not in _OUTCOME}
                | {"mean": each.mean, "std": each.std, "seeds": len(each.values)}
                | {"trials": [row["trial"] for row in each.rows], "best": each.is_chosen, "tied_with_best": tied}
                | {"test_mean": statistics.fmean(tested) if tested else None, "test_std": _std(tested)}
            )
        return rows

    def result(
        self,
        run: Run,
        ran: int = 0,
        best: Point | None = None,
        problems: int = 0,
        plot: str | None = None,
        path: str | None = None,
    ) -> SweepResult:
        """Give what a verb returns. With `run` alone, that of a dry run."""
        counts = self.counts
        return SweepResult(
            trials=pa.Table.from_pylist(self.rows).to_pylist(),
            ran=ran,
            failed=counts["failed"],
            metric=self.notes.metric,
            best_trial=self.best_trial,
            best=best or {},
            problems=problems,
            plot=plot,
            path=path,
            name=run.name,
            settings=self.setting_rows(),
            keys=list(self.notes.keys),
            left=counts["failed"] + counts["left"],
            effects=self.effects,
            verdict=self.verdict(),
        )

    def verdict(self) -> list[str]:
        """Say in sentences what the sweep shows, and what it does not."""
        if self.best_trial is None:
            done, planned = self.counts["done"], self.notes.planned
            return [f"{done:,} of {planned:,} trials are done, so the ranks may change."]
        effects = [
            f"{key} has an effect (p {'< 0.001' if p < 0.001 else f'= {p:.3f}'})."
            if p < LEVEL
            else f"{key} has no effect that these {self._noise} can show (p = {p:.2f})."
            for key, p in self.effects.items()
        ]
        return [*self._on_ties(), *effects, self._on_the_test()]

    @functools.cached_property
    def _compared(self) -> list[Setting]:
        """A trial that was stopped early would pull its setting's mean down."""
        fit = [
            each
            for each in self.settings
            if len(each.values) > 1 and all(row["status"] != "stopped" for row in each.rows)
        ]
        return fit if self.best_trial is not None and len(fit) > 1 and fit[0] is self.settings[0] else []

    @property
    def _noise(self) -> str:
        return "seeds" if self.notes.tied is None else "takes"

    def _on_ties(self) -> list[str]:
        others = [tied for tied in self.tied[1:] if tied is not None]
        if sum(bool(each.values) for each in self.settings) == 1:
            return ["Only one setting has a result, so nothing was compared."]
        if not others:
            level = sum(each.sort_key == self.settings[0].sort_key for each in self.settings)
            ties = [f"{level:,} settings tie for the highest {self.notes.metric}."] * (level > 1)
            if len({row[SEED] for row in self.rows}) == 1:
                seeds = ",".join(str(self.rows[0][SEED] + more) for more in range(3))
                return [*ties, f"With one seed, the settings cannot be told apart. Add --set 'sweep.seeds=[{seeds}]'."]
            return [*ties, "Too few trials ran to their end for the settings to be told apart."]
        if all(others):
            return [f"None of the settings can be told apart: they differ by no more than the {self._noise} do."]
        if any(others):
            tied = [named(each.point) for each, mark in zip(self.settings[1:], self.tied[1:], strict=True) if mark]
            listed = "; ".join(tied[:5]) + (f"; and {len(tied) - 5:,} more" if len(tied) > 5 else "")
            return [f"{len(tied):,} of the {len(others):,} other settings cannot be told from the best: {listed}."]
        return [f"The best setting is ahead of each of the others, by more than the {self._noise} differ."]

    def _on_the_test(self) -> str:
        if (test := self.notes.test) is None:
            return "No test take could score the chosen setting, and its figure here is optimistic."
        takes = f"{test.takes:,} test take{'s' * (test.takes > 1)}"
        score = with_spread(statistics.fmean(test.values), _std(test.values))
        return f"On {takes}, which played no part in the choice, the chosen setting's {self.notes.metric} is {score}."


def rankings(run: Run) -> dict[str, Ranking]:
    """Give the run's sweeps, by kind."""
    return {kind: ranking for kind in SWEEPS if (ranking := Ranking.read(run, kind))}


def sweep_table(run: Run, table: str) -> pa.Table:
    """Give one of `SWEEP_TABLES`. `trials` and `settings` are of the first kind of sweep that the run has."""
    prefix, _, what = table.rpartition("-")
    found = Ranking.read(run, f"{prefix}-sweep") if prefix else next(iter(rankings(run).values()), None)
    if found is None:
        return pa.schema(_NO_ROWS[what].items()).empty_table()
    return pa.Table.from_pylist(found.rows if what == "trials" else found.setting_rows())


def named(point: Point) -> str:
    return ", ".join(f"{key}={shown(value)}" for key, value in point.items())


def with_spread(mean: float, std: float | None) -> str:
    return f"{mean:.3f}" if std is None else f"{mean:.3f} ± {std:.3f}"


def _std(values: Sequence[float]) -> float | None:
    return statistics.stdev(values) if len(values) > 1 else None


def _file_name(kind: str) -> str:
    return f"{kind.replace('sweep', 'trials')}.parquet"
