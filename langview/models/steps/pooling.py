"""From each view's tokens to one sequence of features, and from a sequence to a fixed number of positions."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.models.steps.segments import Floats, ratio
from langview.records import Span

Features: TypeAlias = NDArray[np.float32]

_SHARPNESS = 2.0


def departures(tokens: Sequence[NDArray[np.float16] | None], shape: tuple[int, ...]) -> Features:
    """Give windows x cells x channels: how one view differs from its usual look, and 0 where it has no picture.

    Without its median, a view has lost its background, so that a change of camera is not taken for a new step.
    """
    moved = np.zeros((len(tokens), int(np.prod(shape[:-1])), shape[-1]), np.float32)
    seen = [at for at, grid in enumerate(tokens) if grid is not None]
    if seen:
        grids = np.array([tokens[at] for at in seen], np.float32).reshape(-1, *moved.shape[1:])
        moved[seen] = grids - np.median(grids, axis=0)
    return moved


def shares_of(weights: Floats, present: NDArray[np.bool_]) -> Floats:
    """Make windows x views add up to 1 over the views that have a picture. With no weights, those share alike."""
    weights = np.where(present, np.nan_to_num(weights), 0)
    weights = np.where(weights.any(1, keepdims=True), weights, present)
    return ratio(weights, weights.sum(1, keepdims=True))


def weights_from_scores(spans: Sequence[Span], scores: Floats, windows: Floats) -> Floats:
    """Weigh the views of each window by the scores of the nearest span, whatever their scale."""
    scored = np.isfinite(scores).any(1)
    if not scored.any():
        return np.zeros((len(windows), scores.shape[1]))
    times, known = windows.mean(1), np.array(spans)[scored]
    outside = np.maximum(np.abs(times[:, None] - known.mean(1)) - np.diff(known).T / 2, 0)
    nearest = (outside + 1e-6 * np.abs(times[:, None] - known.mean(1))).argmin(1)
    rows = np.where(np.isfinite(scores), scores, np.nan)[scored][nearest]
    behind = ratio(rows - np.nanmax(rows, 1, keepdims=True), np.nanstd(rows, 1, keepdims=True))
    return np.where(np.isnan(rows), 0, np.exp(_SHARPNESS * behind))


def summarise_cells(pooled: Features) -> Features:
    """Drop where in the picture things are, which differs between rigs: keep each channel's mean and size."""
    return np.concatenate([pooled.mean(1), np.sqrt(np.square(pooled).mean(1))], axis=1)


def resample(features: NDArray[Any], edges: Floats) -> Features:
    """Average the features between each two edges, which rise from 0 (the start) to 1 (the end)."""
    at = edges * len(features)
    whole = np.minimum(at.astype(np.int64), len(features) - 1)
    sums = np.cumsum(features, axis=0, dtype=np.float64)
    integral = sums[whole] - (whole + 1 - at)[:, None] * features[whole]
    return np.asarray(np.diff(integral, axis=0) / np.diff(at)[:, None], np.float32)


def evenly(count: int) -> Floats:
    return np.linspace(0, 1, count + 1, dtype=np.float64)
