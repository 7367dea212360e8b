"""Writing the report. Each section is a template, all that users wrote is escaped, and the page is streamed."""

import base64
import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any, TypeVar

import jinja2
import numpy as np

from langview.config import Settings
from langview.config.outputs import ReportSettings
from langview.errors import InputError, StorageError, describe
from langview.evaluation.record import last_evaluation
from langview.io import Location
from langview.keys import digest
from langview.models.selector.card import read_card
from langview.models.selector.examples import labels_run
from langview.models.selector.sources import OWN, selector_in_use, title_of
from langview.parallel import thread_map
from langview.records import Clip
from langview.reporting import charts
from langview.reporting.attention import ENCODER_RUNS, Insight, look_inside
from langview.reporting.gallery import ClipCard, by_confidence, clip_cards, sample
from langview.reporting.summary import Summary, TakeResults
from langview.runtime.progress import log, progress
from langview.workspace import Run, Workspace
from langview.workspace.corrections import corrections

T = TypeVar("T")

_MOST_PROBLEMS = 200
_TAKES_DECODED_AT_ONCE = 4
_MINUS = "\N{MINUS SIGN}"


@dataclass(frozen=True)
class Written:
    summary: Summary
    shown: int


def write_report(
    workspace: Workspace,
    run: Run,
    settings: Settings,
    verdicts: Sequence[Mapping[str, Any]],
    unreadable: Sequence[InputError] = (),
) -> Written:
    """`verdicts` are those of the run's viewing study, and `unreadable` names the files that they lack."""
    left_out = dict.fromkeys(map(describe, unreadable))

    def optional(read: Callable[[], T]) -> T | None:
        """A damaged file costs only its own part of the page."""
        try:
            return read()
        except InputError as error:
            left_out[describe(error)] = None
            return None

    if not run.folder.exists():
        others = f" Its runs are: {', '.join(names)}." if (names := workspace.run_names()) else ""
        raise InputError(
            f"{workspace.root}: run {run.name!r} has no labels or selections. Label or select first.{others}"
        )
    card, wanted = read_card(run.selector), settings.report
    labelled = labels_run(workspace, run, card.settings.get("labels")) if card else run
    applied = used.origin if (used := selector_in_use(run)) and used.origin != OWN else None
    card = None if applied else card

    def read_take(name: str) -> TakeResults:
        take = workspace.take(name)
        return TakeResults.read(take, run, labelled, optional(lambda: corrections(workspace, take)) or {})

    def read(names: Sequence[str]) -> Iterator[TakeResults]:
        return thread_map(read_take, names, workspace.threads)

    summary, names = Summary(), workspace.take_names()
    with progress("Summing up", len(names), "takes") as advance:
        for results in read(names):
            summary.add(results)
            advance(1)
    shown = _draw_clips(read, summary, wanted)
    count = sum(len(results.take.clips) for results in shown)
    takes_shown: dict[str, list[Clip]] = {}
    for results in shown:
        takes_shown.setdefault(results.take.name, []).extend(results.take.clips)
    colours = {view: colour for colour, view in enumerate(sorted(summary.views_by_use()[: charts.COLOURS]))}
    insight = look_inside(workspace, run, card, shown, settings) if card and wanted.attention else Insight()
    problems = itertools.chain(workspace.problems, run.problems)
    listed = list(itertools.islice(problems, _MOST_PROBLEMS))

    def cards() -> Iterator[ClipCard]:
        def of_a_take(results: TakeResults) -> list[ClipCard]:
            return clip_cards(results, insight, wanted.picture_size, settings.media.decoder)

        with progress("Report", count, "clips") as advance:
            for some in thread_map(of_a_take, shown, _TAKES_DECODED_AT_ONCE):
                yield from some
                advance(len(some))

    evaluation = optional(lambda: last_evaluation(workspace))
    training = optional(lambda: charts.training_charts(run, card) if card else None)
    sweeps = optional(lambda: charts.sweep_charts(run)) or []
    for reason in left_out:
        log.warning("Left out of the report: %s", reason)
    pieces = render(
        left_out=list(left_out),
        workspace=workspace.root.name,
        run=run.name,
        labels_of=labelled.name,
        settings=wanted,
        summary=summary,
        colours=colours,
        evaluation=evaluation,
        verdicts=verdicts,
        card=card,
        applied=applied and title_of(applied.rpartition("/")[2]),
        training=training,
        sweeps=sweeps,
        insight=insight,
        encoder_runs=ENCODER_RUNS,
        dots=_dots(shown, insight),
        timelines=[
            charts.timeline(results, colours, takes_shown.get(results.take.name, ()))
            for results in read(_draw_takes(summary, takes_shown, wanted))
        ],
        takes_shown=takes_shown,
        views_shown=sorted({view.name for results in shown for view in results.take.views}),
        cards=cards(),
        shown=count,
        problems=listed,
        problem_count=len(listed) + sum(1 for _ in problems),
    )
    _stream(pieces, run.report)
    return Written(summary, count)


def _draw_clips(
    read: Callable[[Sequence[str]], Iterator[TakeResults]], summary: Summary, settings: ReportSettings
) -> list[TakeResults]:
    """Choose the clips to show, as stretches that each lie in one take."""
    if settings.order == "take":
        drawn = list(sample(summary.showable, settings.clips, settings.seed).items())
    else:
        ranked = by_confidence(read(list(summary.showable)), settings.clips, settings.order == "most_confident")
        stretches = itertools.groupby(ranked, key=lambda clip: clip[0])
        drawn = [(take, np.array([place for _, place in clips])) for take, clips in stretches]
    takes = read([name for name, _ in drawn])
    return [results.only(places) for results, (_, places) in zip(takes, drawn, strict=True)]


def _draw_takes(summary: Summary, shown: Mapping[str, object], settings: ReportSettings) -> list[str]:
    """Choose the takes that get a timeline: those of the shown clips, and then others at random."""
    names = [name for name, clips in summary.showable.items() if clips]
    shuffled = [names[at] for at in np.random.default_rng(settings.seed).permutation(len(names))]
    return sorted(sorted(shuffled, key=lambda name: name not in shown)[: settings.timelines])


def _dots(shown: Sequence[TakeResults], insight: Insight) -> list[dict[str, Any]]:
    """Place the t-SNE's points in percent of its plot, those in a label last so that they lie on top."""
    if not insight.points:
        return []
    places = np.array(list(insight.points.values()))
    middle, reach = (places.max(axis=0) + places.min(axis=0)) / 2, np.ptp(places, axis=0).clip(min=1e-9)
    dots: list[dict[str, Any]] = [
        {"take": results.take.name, "clip": clip, "view": view.name, "best": bool(best)}
        | dict(zip("xy", (50 + 94 * (np.array(point) - middle) / reach).round(1).tolist(), strict=True))
        for results in shown
        for clip, row in zip(results.take.clips, results.best, strict=True)
        for view, best in zip(results.take.views, row, strict=True)
        if (point := insight.points.get((results.take.name, clip.span, view.name)))
    ]
    return sorted(dots, key=lambda dot: dot["best"])


def _stream(pieces: Iterator[str], target: Location) -> None:
    try:
        with target.staged() as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(pieces)
    except OSError as error:
        raise StorageError(f"{target}: {error.strerror or error}.") from error


def render(**values: object) -> Iterator[str]:
    # The page's policy lets this one script run, and no other.
    script = (resources.files("langview.reporting") / "templates" / "page.js").read_text(encoding="utf-8")
    return (
        _templates()
        .get_template("page.html")
        .generate(
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            lane_box=f"0 0 {charts.COLUMNS} {charts.LANE_HEIGHT}",
            **values,
        )
    )


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("langview.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"thousands": "{:,}".format, "percent": "{:.0%}".format, "fixed": _fixed, "p": _p_value}
    templates.filters |= {"score": _score, "clock": _clock, "anchor": _anchor}
    templates.tests["known"] = math.isfinite
    return templates


def _fixed(value: float, digits: int = 1, sign: str = "") -> str:
    return f"{value:{sign}z.{digits}f}".replace("-", _MINUS)


def _p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def _score(value: float) -> str:
    text = f"{value:.2f}" if abs(value) >= 1 or value == 0 else f"{value:#.3g}"
    return text.replace("-", _MINUS)


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    return f"{'-' * (seconds < 0)}{minutes}:{tenths / 10:04.1f}"


def _anchor(clip: Clip, take: str) -> str:
    return "clip-" + digest(take, clip.span)[:12]
