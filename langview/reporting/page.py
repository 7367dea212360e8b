"""Writing the report. Each section is a template of its own, and the page is streamed to its file."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import jinja2
import numpy as np
from numpy.typing import NDArray

from langview.config import Settings
from langview.config.report import ReportSettings
from langview.errors import InputError, StorageError
from langview.progress import progress
from langview.reporting.clips import TakeResults
from langview.reporting.gallery import ClipCard, by_confidence, clip_cards, sample
from langview.reporting.summary import Summary
from langview.storage import Location
from langview.workspace import Run, Workspace

_MOST_PROBLEMS = 200
_MOST_VIEWS = 16


@dataclass(frozen=True)
class Written:
    summary: Summary
    shown: int


def write_report(workspace: Workspace, run: Run, settings: Settings) -> Written:
    summary = Summary()
    for take in workspace.takes():
        summary.add(TakeResults.read(take, run))
    drawn = _draw(workspace, run, summary, settings.report)
    shown = sum(len(places) for _, places in drawn)

    problems = itertools.chain(workspace.problems, run.problems)
    listed = list(itertools.islice(problems, _MOST_PROBLEMS))
    if not (summary.labelled or summary.selected or run.folder.exists()):
        others = f" Its runs are: {', '.join(names)}." if (names := workspace.run_names()) else ""
        raise InputError(
            f"{workspace.root}: run {run.name!r} has no labels or selections. Label or select first.{others}"
        )

    def takes() -> Iterator[tuple[str, Iterator[ClipCard]]]:
        for name, places in drawn:
            results = TakeResults.read(workspace.take(name), run)
            yield name, clip_cards(results, places, settings.report.picture_size, settings.media.decoder)
            advance(len(places))

    page = _templates().get_template("page.html")
    pieces = page.generate(
        workspace=workspace.root.name,
        run=run.name,
        summary=summary,
        most_views=_MOST_VIEWS,
        takes=takes(),
        shown=shown,
        order=settings.report.order,
        seed=settings.report.seed,
        problems=listed,
        problem_count=len(listed) + sum(1 for _ in problems),
    )
    with progress("Report", shown, "clips") as advance:
        _stream(pieces, run.report)
    return Written(summary, shown)


def _draw(
    workspace: Workspace, run: Run, summary: Summary, settings: ReportSettings
) -> list[tuple[str, NDArray[np.int64]]]:
    """Choose the clips to show, as stretches that each lie in one take."""
    if settings.order == "take":
        return list(sample(summary.showable, settings.clips, settings.seed).items())
    takes = (TakeResults.read(take, run) for take in workspace.takes())
    ranked = by_confidence(takes, settings.clips, most_first=settings.order == "most_confident")
    stretches = itertools.groupby(ranked, key=lambda clip: clip[0])
    return [(take, np.array([place for _, place in clips])) for take, clips in stretches]


def _stream(pieces: Iterator[str], target: Location) -> None:
    try:
        with target.staged() as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(pieces)
    except OSError as error:
        raise StorageError(f"{target}: {error.strerror or error}.") from error


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("langview.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"thousands": "{:,}".format, "percent": "{:.0%}".format, "score": _score, "clock": _clock}
    templates.tests["known"] = math.isfinite
    return templates


def _score(value: float) -> str:
    text = f"{value:.2f}" if abs(value) >= 1 or value == 0 else f"{value:#.3g}"
    return text.replace("-", "\N{MINUS SIGN}")


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    return f"{'-' * (seconds < 0)}{minutes}:{tenths / 10:04.1f}"
