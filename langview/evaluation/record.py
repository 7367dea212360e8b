"""The table of methods as a record: what `evaluate` returns, prints as JSON, and keeps in the workspace."""

import contextlib
from collections.abc import Iterable

from pydantic import Field, ValidationError

from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.models.selector.sources import selector_in_use
from langview.parallel import thread_map
from langview.records import Record
from langview.runtime.progress import log
from langview.workspace import Workspace
from langview.workspace.files import damaged, json_bytes, read_versioned

FORMAT_VERSION = 1

IN_HINDSIGHT = {
    "best_fixed": "the take's best view on its other clips",
    "oracle": "each clip's best view, by each metric",
    "worst": "each clip's worst view, by each metric",
}

Interval = tuple[float, float]
"""95%, from resampling whole takes."""


class Difference(Record):
    """By how much the method under test beats another, on the same clips."""

    mean: float
    interval: Interval | None
    p: float | None
    """Two-sided. Like the interval, it is None with a single take."""


class FrequencyBin(Record):
    """The clips whose verb, noun or pair of them occurs in `least` to `most` training narrations."""

    least: int
    most: int
    clips: int
    gain: float
    interval: Interval | None


class FrequencyGain(Record):
    """The gain of the method under test over the best baseline, against how common a concept is in training."""

    over: str
    metric: str
    bins: list[FrequencyBin]
    """From the most common to the least."""
    correlation: float | None
    """Spearman's, over clips. None where either side never varies."""


class Evaluation(Record):
    format: int = FORMAT_VERSION
    metrics: dict[str, str]
    """Each column's key and title, in order."""
    methods: dict[str, dict[str, float]]
    """Each row's mean by metric, on the metric's own scale. Rows are in order."""
    intervals: dict[str, dict[str, Interval]]
    """Empty with a single take."""
    under_test: str
    differences: dict[str, dict[str, Difference]]
    """For every other method, by metric."""
    descriptions: dict[str, str] = Field(default_factory=dict)
    """By method: its detector, or what else a reader should know."""
    selectors: dict[str, str] = Field(default_factory=dict)
    """By run: the key of the weights that were evaluated."""
    percent: bool = True
    """Whether tables show the figures times 100."""
    protocol: str = "all"
    clips: int
    takes: int
    folds: list[dict[str, dict[str, float]]] = Field(default_factory=list)
    """Like `methods`, for each fold."""
    frequency: dict[str, FrequencyGain] = Field(default_factory=dict)
    """By `verb`, `noun` and `pair`."""
    notes: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    problems: int = 0


class _Stored(Evaluation):
    is_trial: bool = False
    inputs: dict[str, str] = Field(default_factory=dict)
    """By evaluated take: names its footage, its clips and the labels that have a row."""


def save_evaluation(workspace: Workspace, table: Evaluation, takes: Iterable[str] = (), is_trial: bool = False) -> None:
    """Keep the table for the report and the study. A trial does not replace a whole one that still holds."""
    with contextlib.suppress(InputError):  # a damaged one is replaced
        if is_trial and (kept := _read(workspace)) and not kept.is_trial and _is_current(workspace, kept):
            return
    stored = _Stored(**dict(table), is_trial=is_trial, inputs=_inputs(workspace, table, takes))
    _file(workspace).write_bytes(json_bytes(stored.model_dump(mode="json")))


def last_evaluation(workspace: Workspace, *, whole: bool = False) -> Evaluation | None:
    """Give the table that `evaluate` last made of this workspace, unless what it measured has changed since.

    With `whole`, a trial's table does not count.
    """
    stored = _read(workspace)
    if stored is None or (whole and stored.is_trial):
        return None
    if not _is_current(workspace, stored):
        log.warning(
            "The last evaluation is left out: takes, labels or selectors have changed. Run `langview evaluate`."
        )
        return None
    return Evaluation(**{name: getattr(stored, name) for name in Evaluation.model_fields})


def _file(workspace: Workspace) -> Location:
    return workspace.root / "evaluation" / "table.json"


def _read(workspace: Workspace) -> _Stored | None:
    values = read_versioned(_file(workspace), FORMAT_VERSION, "the table")
    try:
        return None if values is None else _Stored.model_validate(values)
    except ValidationError as error:
        raise damaged(_file(workspace)) from error


def _is_current(workspace: Workspace, stored: _Stored) -> bool:
    used = {name: selector_in_use(workspace.run(name)) for name in stored.selectors}
    return (
        all(source is None or source.key == stored.selectors[name] for name, source in used.items())
        and _inputs(workspace, stored, stored.inputs.keys() & workspace.take_names()) == stored.inputs
    )


def _inputs(workspace: Workspace, table: Evaluation, takes: Iterable[str]) -> dict[str, str]:
    runs = [workspace.run(row.removeprefix("labels:")) for row in table.methods if row.startswith("labels:")]

    def key(name: str) -> str:
        take = workspace.take(name)
        return digest(
            [(view.name, view.key, view.ego) for view in take.views],
            [(clip.span, clip.narrations, clip.split) for clip in take.clips],
            [labels and labels.best.tolist() for labels in (run.labels(name) for run in runs)],
        )

    names = sorted(takes)
    return dict(zip(names, thread_map(key, names, workspace.threads), strict=True))
