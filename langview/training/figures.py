"""Drawing with matplotlib, without a window and without a trace in the user's home; and the picture of a sweep."""

import io
import itertools
import math
import os
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from langview.training.ranking import Ranking, Setting, named, with_spread
from langview.training.search import Point, shown


def picture_bytes(draw: Callable[[Any], None], ending: str = ".png") -> bytes:
    """Give `draw` an empty figure, and encode what it makes of it."""
    if "matplotlib" in sys.modules or "MPLCONFIGDIR" in os.environ:
        return _drawn(draw, ending)
    with tempfile.TemporaryDirectory() as scratch:  # or matplotlib would keep its list of fonts in the user's home
        os.environ["MPLCONFIGDIR"] = scratch
        try:
            return _drawn(draw, ending)
        finally:
            del os.environ["MPLCONFIGDIR"]


def _drawn(draw: Callable[[Any], None], ending: str) -> bytes:
    from matplotlib.figure import Figure

    figure, picture = Figure(layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # its own font lacks some scripts, and shows a box
        draw(figure)
        figure.savefig(picture, format=ending[1:], dpi=110)
    return picture.getvalue()


_COLUMNS = 3
_MOST_CATEGORIES = 8
_POSE_KEYS = ["pose_weight", "pose_bin_degrees"]
_TITLES = {"soda_d": "SODA-D"}
_STYLES: dict[str, dict[str, Any]] = {
    "stopped early": {"color": "#8a8a8a", "markerfacecolor": "none", "marker": "o"},
    "finished": {"color": "#2166ac", "marker": "o", "markersize": 4, "alpha": 0.7},
    "chosen": {"color": "#d6600f", "marker": "*", "markersize": 11},
}


def sweep_png(ranking: Ranking, curves: Sequence[Sequence[float]], identity: Callable[[Point], Hashable]) -> bytes:
    """Draw a finished sweep. `curves` has each trial's epochs, and `identity` is equal for settings that are alike."""
    return picture_bytes(lambda figure: _draw(figure, ranking, curves, identity))


def _draw(
    figure: Any, ranking: Ranking, curves: Sequence[Sequence[float]], identity: Callable[[Point], Hashable]
) -> None:
    settings = [each for each in ranking.settings if each.values]
    tried = {key: _in_order([each.point[key] for each in settings]) for key in ranking.notes.keys}
    keys = [key for key in tried if len(tried[key]) > 1]
    listed = [key for key in keys if len(tried[key]) <= _MOST_CATEGORIES]
    axes = _POSE_KEYS if set(_POSE_KEYS) <= set(listed) else listed[:2]
    count, has_grid = max(1, len(keys) + bool(curves)), len(axes) == 2
    columns = min(_COLUMNS, count)
    rows = math.ceil(count / columns)
    figure.set_size_inches(max(6, 3.6 * columns), 3.1 * rows + 4 * has_grid + 0.4)
    layout = figure.add_gridspec(rows + has_grid, columns, height_ratios=[1.3] * has_grid + [1] * rows)
    metric = ranking.notes.metric
    title = f"validation {_TITLES.get(metric, metric)}" if curves else metric
    if has_grid:
        _draw_grid(figure.add_subplot(layout[0, :]), ranking, {key: tried[key] for key in axes}, identity, title)
    panels = [figure.add_subplot(layout[has_grid + at // columns, at % columns]) for at in range(count)]
    for panel, key in zip(panels, keys, strict=False):
        _draw_key(panel, key, tried[key], settings)
    if curves:
        for each in reversed(settings):
            for curve in (curves[row["trial"]] for row in each.rows if row["metric"] is not None):
                panels[-1].plot(range(1, len(curve) + 1), curve, linewidth=1, markevery=[-1], **_STYLES[_kind(each)])
        panels[-1].set_xlabel("epoch")
        panels[-1].xaxis.get_major_locator().set_params(integer=True)
    for at, panel in enumerate(panels):
        panel.grid(alpha=0.25)
        panel.set_ylabel("" if at % columns else title)
    kinds = [kind for kind in _STYLES if any(_kind(each) == kind for each in settings)]
    marks = [panels[0].plot([], [], linestyle="", **_STYLES[kind])[0] for kind in kinds]
    figure.legend(marks, kinds, loc="outside lower center", ncols=3, frameon=False)


def _draw_grid(
    panel: Any, ranking: Ranking, axes: dict[str, list[Any]], identity: Callable[[Point], Hashable], title: str
) -> None:
    """One key against another, with any others as in the chosen setting. Settings that are alike fill several cells."""
    (across, xs), (up, ys) = axes.items()
    [chosen] = [each for each in ranking.settings if each.is_chosen]
    known = {identity(each.point): (each, tied) for each, tied in zip(ranking.settings, ranking.tied, strict=True)}
    means = [[math.nan] * len(xs) for _ in ys]
    for (row, y), (column, x) in itertools.product(enumerate(ys), enumerate(xs)):
        each, tied = known.get(identity(chosen.point | {across: x, up: y}), (None, None))
        if each and each.mean is not None:
            means[row][column] = each.mean
            text = "★ " * each.is_chosen + with_spread(each.mean, each.std)
            panel.text(column, row, text, ha="center", va="center", size="small", weight="bold" if tied else "normal")
    # The colours span at least four of the seeds' deviations, so that chance does not look like an effect.
    drawn = [mean for row in means for mean in row if not math.isnan(mean)]
    spread = statistics.fmean([each.std for each in ranking.settings if each.std is not None] or [0])
    span = max(max(drawn) - min(drawn), 4 * spread) or 1
    panel.imshow(means, origin="lower", aspect="auto", cmap="Blues", vmin=max(drawn) - span, vmax=max(drawn) + span)
    panel.set_xticks(range(len(xs)), map(_tick, xs), parse_math=False)
    panel.set_yticks(range(len(ys)), map(_tick, ys), parse_math=False)
    panel.set(xlabel=across, ylabel=up)
    notes = [f"{title}: mean ± standard deviation of {len(chosen.values)} seeds" if chosen.std is not None else title]
    notes += ["Bold: cannot be told from the best"] * any(ranking.tied)
    others = {key: value for key, value in chosen.point.items() if key not in axes}
    panel.set_title(". ".join(notes) + f"\nwith {named(others)}" * bool(others), size="medium", parse_math=False)


def _draw_key(panel: Any, key: str, values: list[Any], settings: Sequence[Setting]) -> None:
    """Each setting's mean, and the spread of its seeds."""
    is_continuous = _are_numbers(values) and len(values) > _MOST_CATEGORIES
    for place, value in enumerate(values):
        here = sorted((each for each in settings if each.point[key] == value), key=lambda each: each.rows[0]["trial"])
        for at, each in enumerate(here):
            x = value if is_continuous else place + (at - (len(here) - 1) / 2) * min(0.1, 0.6 / len(here))
            panel.errorbar(x, each.mean, each.std, linestyle="", elinewidth=1, **_STYLES[_kind(each)])
    if not is_continuous:
        panel.set_xticks(range(len(values)), map(_tick, values), parse_math=False)
    elif 0 < 30 * values[0] < values[-1]:
        panel.set_xscale("log")
    panel.set_xlabel(key)


def _kind(setting: Setting) -> str:
    is_stopped = any(row["status"] == "stopped" for row in setting.rows)
    return "chosen" if setting.is_chosen else "stopped early" if is_stopped else "finished"


def _in_order(values: Sequence[Any]) -> list[Any]:
    return sorted(set(values), key=None if _are_numbers(values) else shown)


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _tick(value: object) -> str:
    return shown(value)[-18:]
