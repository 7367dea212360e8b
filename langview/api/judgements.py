"""`langview.correct` and `langview.compare`."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from langview.config import ConfigLike, Overrides, load_settings
from langview.errors import InputError
from langview.evaluation.agreement import Agreement, Tally
from langview.evaluation.comparing import Scoreboard, differences, run_methods
from langview.evaluation.judged import CORRECTIONS, JudgedTake, fair, judged_takes
from langview.io import Location, PathLike
from langview.labeling.corrections import Changes
from langview.metrics.ranking import Accuracy
from langview.runtime.progress import log
from langview.workspace import Workspace
from langview.workspace.corrections import CorrectionStatus, correction_status
from langview.workspace.tables import TableFile


@dataclass(frozen=True)
class CorrectResult:
    corrected: int
    """The clips that this call gave a new or another correction."""
    withdrawn: int
    unchanged: int
    """Rows that ask for what is so already, were not edited in an export, or name no view."""
    corrections: CorrectionStatus
    """All that the workspace now has."""


@dataclass(frozen=True)
class CompareResult:
    methods: dict[str, Accuracy]
    """By `labels:RUN`, `selector:RUN`, `motion`, `best_exo`, `chance` and `view:NAME`. Empty with no judgements."""
    judgements: dict[str, int]
    """By source, how many those figures rest on."""
    in_train_split: int
    """How many of them are of clips that a selector may have learnt from."""
    by_source: dict[str, dict[str, Accuracy]]
    agreement: list[Agreement]
    """Between each two of the runs' methods, over all clips, judged or not."""
    differ: int
    """The clips in which any two differ."""
    skipped: dict[str, str]
    """The methods with no current results, and what to do."""
    path: str | None


def correct(
    work: PathLike,
    file: PathLike,
    *,
    withdraw: bool = False,
    name: str = "main",
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> CorrectResult:
    """Store people's corrections, which override the labels of every run.

    Args:
        work: The workspace.
        file: A table with `take, start, end, best` or `clip_id, best`. Of a `labels` export, the edited rows count.
        withdraw: Take back the corrections of the clips that the file names. It then needs no `best`.
        name: The run that an export came from, where it lacks the column `model_best`.
        config: A preset's name, a YAML file, a mapping, or settings.
        overrides: Settings by dotted name, applied last. `import.encoding` is the file's code page.

    Returns:
        What changed, and the corrections that the workspace now has.

    Raises:
        InputError: The file cannot be read, or a row names an unknown clip or view. Nothing has changed then.
    """
    workspace = Workspace.open(work, to_write=True)
    run, location, encoding = workspace.existing_run(name), Location.of(file), _encoding(config, overrides)
    if withdraw:
        changes = Changes.withdrawing(workspace, location, encoding)
    else:
        changes = Changes.correcting(workspace, run, location, encoding)
    changes.apply(workspace)
    return CorrectResult(len(changes.saves), len(changes.withdrawals), changes.unchanged, correction_status(workspace))


def compare(
    work: PathLike,
    judgements: "PathLike | None" = None,
    *,
    out: "PathLike | None" = None,
    only: Sequence[str] = (),
    takes: str | None = None,
    split: str | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> CompareResult:
    """Measure the runs, each fixed camera and chance against judgements, and say how often the runs agree.

    It scores each model's own label, never a correction, and shows no model any footage.

    Args:
        work: The workspace.
        judgements: A table with `take, start, end` or `clip_id`, with `good` and `poor`, and perhaps `source`. With
            none, the `good` and `poor` columns of the narrations and the review's blind sample are used.
        out: A .csv, .jsonl or .parquet file for the clips in which the runs differ.
        only: The runs, or methods such as `labels:main`, to compare. With none, all.
        takes: Only the takes whose names match this glob.
        split: Only the judgements of clips in this split: train, val or test.
        overwrite: Replace a file that LangView did not write.
        config: A preset's name, a YAML file, a mapping, or settings.
        overrides: Settings by dotted name, applied last. `import.encoding` is the file's code page.

    Returns:
        Each method's figures, over all judgements and by source, and the agreement of each two.

    Raises:
        InputError: A judgement names an unknown clip or view, or there are neither judgements nor two methods.
    """
    workspace = Workspace.open(work)
    if split not in (None, "train", "val", "test"):
        raise InputError(f"there is no split {split!r}. Choose train, val or test.")
    file = None if judgements is None else Location.of(judgements)
    target = None if out is None else TableFile.of(out, None, overwrite)
    names = list(workspace.pick(takes))
    judged = _in_split(judged_takes(workspace, file, _encoding(config, overrides), names), split)
    if file and not judged:
        raise InputError(f"{file}: no row gives one of the chosen clips both a good and a poor view.")
    methods, skipped = run_methods(workspace, names, [only] if isinstance(only, str) else only)
    for method, why in skipped.items():
        log.warning("%s is left out. %s", method, why)
    if len(methods) < 2 and not judged:
        raise InputError(
            f"{workspace.root}: none of the chosen clips is judged, and there are no two runs to compare. Give "
            "--judgements FILE, judge a sample in `langview review`, or run `langview import` on narrations that "
            "have the columns `good` and `poor`."
        )
    if len(methods) < 2 and target:
        raise InputError(f"{target.location}: there are no two runs or methods to differ, so this was not written.")

    counted = judged if file else fair(judged)
    sources = Counter(source for each in counted for source in each.sources.tolist())
    if not file and CORRECTIONS in sources:
        log.warning("These judgements are corrections, of clips that were not drawn at random: they are no fair test.")
    board, tally = Scoreboard(workspace, judged, methods, own=not file), Tally([method.name for method in methods])
    pieces = differences(workspace, names, methods, tally)
    if target:
        target.write(pieces)
    else:
        deque(pieces, maxlen=0)
    return CompareResult(
        methods=board.measure(counted),
        judgements=dict(sorted(sources.items())),
        in_train_split=sum(len(each.clips) for each in _in_split(counted, "train")),
        by_source=board.by_source(judged),
        agreement=tally.agreements(),
        differ=tally.differ,
        skipped=skipped,
        path=target.location.uri if target else None,
    )


def _in_split(judged: list[JudgedTake], split: str | None) -> list[JudgedTake]:
    kept = (each.only(each.splits == split) if split else each for each in judged)
    return [each for each in kept if len(each.clips)]


def _encoding(config: ConfigLike, overrides: Overrides) -> str | None:
    return load_settings(config, overrides).import_.encoding
