"""The ways of labelling that are compared. They share one workspace, and so the models' outputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import langview

RUNS: dict[str, dict[str, Any]] = {
    "fast": {"preset": "fast"},
    "default": {"preset": "cpu"},
    "no-cascade": {"preset": "cpu", "label": {"cascade": False}},
    **{f"margin-{margin}": {"preset": "cpu", "label": {"cascade_margin": margin}} for margin in (0.4, 0.8, 1.5)},
    **{name: {"preset": "cpu", "label": {"scorer": name}} for name in ("match", "close_up", "likelihood", "contrast")},
}
CASCADES = [f"labels:{name}" for name in RUNS if name.startswith(("default", "no-cascade", "margin"))]


def make_runs(work: Path, names: Sequence[str]) -> None:
    """Label with each, and apply the ready selector as the run `ready`."""
    for name in names:
        langview.label(work, name=name, config=RUNS[name])
    langview.select(work, name="ready", config="cpu")
