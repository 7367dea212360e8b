"""The table of methods as a record: what `evaluate` returns, prints as JSON, and keeps in the workspace."""

from pydantic import Field, ValidationError

from langview.records import Record
from langview.selector.card import read_card
from langview.workspace import Workspace
from langview.workspace.files import damaged, json_bytes, read_versioned

FORMAT_VERSION = 1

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


def save_evaluation(workspace: Workspace, table: Evaluation) -> None:
    (workspace.root / "evaluation" / "table.json").write_bytes(json_bytes(table.model_dump(mode="json")))


def last_evaluation(workspace: Workspace) -> Evaluation | None:
    """Give the table that `evaluate` last made of this workspace, or None. It warns of selectors trained since."""
    file = workspace.root / "evaluation" / "table.json"
    values = read_versioned(file, FORMAT_VERSION, "the table")
    if values is None:
        return None
    try:
        table = Evaluation.model_validate(values)
    except ValidationError as error:
        raise damaged(file) from error
    outdated = [
        f"The selector of {name} has been replaced since this evaluation. Run `langview evaluate` again."
        for name, key in table.selectors.items()
        if (card := read_card(workspace.run(name).selector)) and card.key != key
    ]
    return table.model_copy(update={"warnings": [*outdated, *table.warnings]})
