"""One video's alignment as a picture: true steps, predictions, and a band between each pair that SODA-D matches."""

import textwrap
from typing import Any

import numpy as np

from langview.metrics import soda
from langview.metrics.segments import Floats, Segments, iou
from langview.metrics.soda import soda_rates
from langview.training.figures import picture_bytes

PICTURE_ENDINGS = (".png", ".svg", ".pdf")
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_UNMATCHED = "#b4b4b4"
_MOST_LANES = 24
_MOST_LISTED = 30
_GAP = 2.5


def alignment_picture(name: str, truth: Segments, predicted: Segments, ending: str) -> bytes:
    ious = iou(truth.spans, predicted.spans)
    partners, rates = dict(soda.matched_pairs(ious)), soda_rates(ious)
    above = [_GAP / 2 + lane for lane in _lanes(truth.spans)]
    below = [-_GAP / 2 - 1 - lane for lane in _lanes(predicted.spans)]
    colours = {row: _COLOURS[row % len(_COLOURS)] for row in partners}
    bottom, top = min(below, default=-_GAP / 2 - 1), max(above) + 1
    end = truth.duration or float(truth.spans.max())
    # A wild prediction must not squeeze the video into a corner.
    limit = min(1.5 * end, max(end, float(truth.spans.max()), float(predicted.spans.max(initial=0))))

    def draw(figure: Any) -> None:
        heights = [1.0 + 0.22 * (top - bottom), 0.2 * (1.5 + min(len(truth), _MOST_LISTED))]
        figure.set_size_inches(11, sum(heights) + 0.6)
        axes, listing = figure.subplots(2, height_ratios=heights)
        for row, column in partners.items():
            (first, last), (start, stop) = truth.spans[row], predicted.spans[column]
            edges = [above[row], above[row], below[column] + 0.85, below[column] + 0.85]
            axes.fill([first, last, stop, start], edges, color=colours[row], alpha=0.2, linewidth=0)
            middle = np.clip([first, last, start, stop], 0, limit).mean()
            axes.text(middle, 0, f"{ious[row, column]:.2f}", ha="center", va="center", size=8)
        _bars(axes, truth.spans, above, colours)
        _bars(axes, predicted.spans, below, {column: colours[row] for row, column in partners.items()})
        for row, span in enumerate(truth.spans):
            axes.text(span.mean(), above[row] + 0.95, row + 1, ha="center", va="bottom", size=8)
        if limit > end:
            axes.axvspan(end, limit, color="black", alpha=0.06, linewidth=0)
        axes.set(xlim=(0, limit or 1), ylim=(bottom - 0.3, top + 0.9), xlabel="seconds")
        axes.set_yticks([below[0] + 0.4 if below else bottom, 0, above[0] + 0.4], ["predicted", "IoU", "true"])
        figures = (
            f"SODA-D precision {100 * rates.precision:.1f}, recall {100 * rates.recall:.1f}, F1 {100 * rates.f1:.1f}"
        )
        axes.set_title(f"{_short(name)}: {figures}. Grey is unmatched.", loc="left", size=11, parse_math=False)
        _list(listing, truth, predicted, partners)

    return picture_bytes(draw, ending)


def _bars(axes: Any, spans: Floats, levels: list[float], colours: dict[int, str]) -> None:
    shades = [colours.get(at, _UNMATCHED) for at in range(len(spans))]
    widths = spans[:, 1] - spans[:, 0]
    bars = axes.barh(levels, widths, 0.85, spans[:, 0], align="edge", color=shades, edgecolor="white", linewidth=0.6)
    for bar, width in zip(bars, widths, strict=True):
        bar.set_hatch("////" if width < 0 else None)


def _list(axes: Any, truth: Segments, predicted: Segments, partners: dict[int, int]) -> None:
    rows = min(len(truth), _MOST_LISTED)
    axes.set(xlim=(0, 1), ylim=(rows + 0.5, -0.5))
    axes.axis("off")
    lines = [("True step", "Its prediction")]
    for row in range(rows):
        start, end = predicted.spans[partners[row]] if row in partners else (0, 0)
        said = predicted.sentences[partners[row]] or f"{start:g} s to {end:g} s" if row in partners else "(none)"
        lines.append((f"{row + 1}. {truth.sentences[row]}", said))
    for at, line in enumerate(lines):
        for left, text in zip((0, 0.52), line, strict=True):
            axes.text(left, at, _short(text), va="center", size=8, weight="normal" if at else "bold", parse_math=False)


def _short(text: str) -> str:
    printable = "".join(sign if sign.isprintable() else " " for sign in text[:400])
    return textwrap.shorten(printable, 80, placeholder=" ...")


def _lanes(spans: Floats) -> list[int]:
    """Put each span in the first lane that is free, or with too many in the one that is free soonest."""
    ends: list[float] = []
    lanes = []
    for start, end in map(sorted, spans.tolist()):
        lane = next((lane for lane, taken in enumerate(ends) if taken <= start), len(ends))
        lane = lane if lane < _MOST_LANES else ends.index(min(ends))
        ends[lane : lane + 1] = [end]
        lanes.append(lane)
    return lanes
