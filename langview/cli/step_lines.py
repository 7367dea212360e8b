"""What the `steps` commands print."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from langview.cli.common import counted
from langview.runtime.progress import log

if TYPE_CHECKING:
    from langview.api.steps_score import StepsScoreResult
    from langview.models.steps.scoring import Figures
    from langview.records import Problem

_PROBLEMS_SHOWN = 5


def score_lines(result: "StepsScoreResult", skip_missing: bool) -> Iterator[str]:
    yield f"{'':9}{'precision':>10}{'recall':>8}{'F1':>8}"
    for title, rates in ("SODA-D", result.soda_d), ("SODA-C", result.soda_c):
        if rates is not None:
            yield f"{title:9}{rates.precision:10.2f}{rates.recall:8.2f}{rates.f1:8.2f}"
    yield f"{'Proposals':9}{result.proposal.precision:10.2f}{result.proposal.recall:8.2f}"
    yield (
        f"mIoU {result.miou:.2f}, Jaccard {result.jaccard:.2f}. "
        f"In percent, over {counted(result.videos, 'video')} with {counted(result.predictions, 'prediction')}."
    )
    fate = "left out" if skip_missing else "scored as 0 (--skip-missing leaves them out)"
    for count, noun, words in (
        (result.missing, "video", f"missing from the predictions: {fate}"),
        (result.empty_videos, "video", "with an empty list of predictions: scored as 0"),
        (result.unknown, "video", "in the predictions and not among the true ones: ignored"),
        (result.reversed, "prediction", "reversed: counted, and matched to nothing"),
        (result.empty, "prediction", "of no length: counted, and matched to nothing"),
        (result.overlong, "prediction", "reaching outside the video: scored uncut"),
    ):
        if count:
            yield f"{counted(count, noun)} {words}."


def baseline_lines(rows: Mapping[str, "Figures"]) -> Iterator[str]:
    width = max(map(len, rows))
    yield f"{'':{width}}  SODA-D precision  recall      F1    mIoU  Jaccard"
    for title, row in rows.items():
        rates = f"{row.soda_d.precision:18.2f}{row.soda_d.recall:8.2f}{row.soda_d.f1:8.2f}"
        yield f"{title:{width}}{rates}{row.miou:8.2f}{row.jaccard:9.2f}"


def set_aside(problems: Sequence["Problem"]) -> list[str]:
    """Warn of the first few, and give the summary's line on them all."""
    for problem in problems[:_PROBLEMS_SHOWN]:
        log.warning(
            "%s", problem.reason if problem.view is None else f"{problem.take}, {problem.view}: {problem.reason}"
        )
    return [f"Set aside: {counted(len(problems), 'problem')}. --json lists them."] * bool(problems)
