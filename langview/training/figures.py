"""Drawing with matplotlib, without a window and without a trace in the user's home; and the picture of a sweep."""

import io
import math
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from langview.training.search import Trial, shown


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
_TITLES = {"soda_d": "SODA-D"}
_STYLES: dict[str, dict[str, Any]] = {
    "stopped early": {"color": "#8a8a8a", "markerfacecolor": "none", "marker": "o"},
    "finished": {"color": "#2166ac", "marker": "o", "alpha": 0.7},
    "best": {"color": "#d6600f", "marker": "*", "markersize": 15},
}


def sweep_png(trials: Sequence[Trial], best: int, metric: str) -> bytes:
    return picture_bytes(lambda figure: _draw(figure, trials, best, metric))


def _draw(figure: Any, trials: Sequence[Trial], best: int, metric: str) -> None:
    groups = {
        "stopped early": [trial for trial in trials if trial.status == "stopped" and trial is not trials[best]],
        "finished": [trial for trial in trials if trial.status == "finished" and trial is not trials[best]],
        "best": [trials[best]],
    }
    keys = list(trials[best].point)
    columns, rows = min(_COLUMNS, len(keys) + 1), math.ceil((len(keys) + 1) / _COLUMNS)
    figure.set_size_inches(4 * columns, 3.4 * rows + 0.4)
    panels = [figure.add_subplot(rows, columns, at + 1) for at in range(len(keys) + 1)]
    for panel, key in zip(panels, keys, strict=False):
        _draw_key(panel, key, groups, [trial.point[key] for trial in trials])
    for name, group in groups.items():
        for trial in group:
            epochs = range(1, len(trial.metrics) + 1)
            panels[-1].plot(epochs, trial.metrics, linewidth=1, markevery=[-1], **_STYLES[name])
    panels[-1].set_xlabel("epoch")
    panels[-1].xaxis.get_major_locator().set_params(integer=True)
    for panel in panels:
        panel.grid(alpha=0.25)
    figure.supylabel(f"validation {_TITLES.get(metric, metric)}", fontsize="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)


def _draw_key(panel: Any, key: str, groups: dict[str, list[Trial]], tried: list[Any]) -> None:
    values = list(dict.fromkeys(tried))
    are_numbers = all(type(value) in (int, float) for value in values)
    values = sorted(values) if are_numbers else values
    is_continuous = are_numbers and len(values) > 8
    for name, group in groups.items():
        if group:
            places = [trial.point[key] if is_continuous else values.index(trial.point[key]) for trial in group]
            panel.plot(places, [trial.metrics[-1] for trial in group], linestyle="", label=name, **_STYLES[name])
    if not is_continuous:
        panel.set_xticks(range(len(values)), [shown(value)[-18:] for value in values], parse_math=False)
    elif 0 < 30 * values[0] < values[-1]:
        panel.set_xscale("log")
    panel.set_xlabel(key)
