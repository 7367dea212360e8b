"""The selector's attention maps and the t-SNE of its features, for the clips that the report shows.

They need torch and a few seconds, so they are kept until the selector or the clips change.
"""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from langview.config import Settings
from langview.errors import InputError, describe
from langview.keys import digest
from langview.models.selector.card import Card
from langview.records import Fit, Span, View
from langview.reporting.summary import TakeResults
from langview.runtime.progress import log, progress
from langview.video.sampling import FrameSpec
from langview.workspace import Run, Workspace
from langview.workspace.files import notes_of, parquet_bytes, read_parquet

ClipView: TypeAlias = tuple[str, Span, str]

ENCODER_RUNS = 8
_FORMAT_VERSION = 1
_MOST_POINTS = 1000
_FEWEST_POINTS = 6
_OVERLAY_PIXELS = 96
_SHADES = 32
_SAME_PROBABILITY = 0.01
_OUT_OF_DATE = "The selector and its stored tokens no longer give these selections. If it has changed, select again."
_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("take", "view", "overlay")]
    + [(name, pa.float64()) for name in ("start", "end", "x", "y")]
)


@dataclass(frozen=True)
class Insight:
    overlays: dict[ClipView, str] = field(default_factory=dict)
    points: dict[ClipView, tuple[float, float]] = field(default_factory=dict)
    lack: str | None = None
    """Why there is nothing to show."""


def look_inside(
    workspace: Workspace, run: Run, card: Card, shown: Sequence[TakeResults], settings: Settings
) -> Insight:
    shown = [results for results in shown if results.selected.any()]
    if not shown:
        return Insight(lack="None of the clips below has a selection.")
    parts = [(each.take.name, each.take.view_keys, [clip.span for clip in each.take.clips]) for each in shown]
    key = digest(
        _FORMAT_VERSION, card.key, settings.report.seed, parts, [each.probabilities.tolist() for each in shown]
    )
    file = run.folder / "report.parquet"
    try:
        table = read_parquet(file)
    except (FileNotFoundError, InputError):
        table = None
    if table is None or notes_of(table).get("key") != key:
        try:
            table = pa.Table.from_pylist(_rows(workspace, run, card, shown, settings), _SCHEMA)
        except InputError as error:  # the rest of the report stands without the selector
            log.warning("The report has no attention maps: %s", describe(error))
            return Insight(lack=describe(error))
        if not len(table):
            return Insight(lack=_OUT_OF_DATE)
        file.write_bytes(parquet_bytes(table, {"key": key}))
    rows = {(row["take"], (row["start"], row["end"]), row["view"]): row for row in table.to_pylist()}
    return Insight(
        {place: row["overlay"] for place, row in rows.items() if row["overlay"]},
        {place: (row["x"], row["y"]) for place, row in rows.items() if row["x"] is not None},
    )


def _rows(
    workspace: Workspace, run: Run, card: Card, shown: Sequence[TakeResults], settings: Settings
) -> list[dict[str, Any]]:
    rows = list(_sights(workspace, run, card, shown, settings.media.decoder))
    if len(rows) >= _FEWEST_POINTS:
        drawn = np.random.default_rng(settings.report.seed).permutation(len(rows))[:_MOST_POINTS]
        places = tsne(np.stack([rows[at]["vector"] for at in drawn]), settings.report.seed)
        for at, (x, y) in zip(drawn, places.tolist(), strict=True):
            rows[at] |= {"x": x, "y": y}
    return rows


def _sights(
    workspace: Workspace, run: Run, card: Card, shown: Sequence[TakeResults], decoder: str
) -> Iterator[dict[str, Any]]:
    from langview.models.selector.explaining import Explainer
    from langview.models.selector.inference import too_many_views

    explainer = Explainer(workspace, run.selector, card, decoder, ENCODER_RUNS)
    shown = [results for results in shown if not too_many_views(card, results.take)]
    with progress("Attention maps", sum(len(each.take.clips) for each in shown), "clips") as advance:
        for results in shown:
            take = results.take
            sights = explainer.look(take.views, [clip.span for clip in take.clips])
            for clip, sight, stored in zip(take.clips, sights, results.probabilities, strict=True):
                # A map must explain the probability that stands beside it, and not that of a newer selector.
                if not all(abs(stored[at] - share) < _SAME_PROBABILITY for at, share in sight.probabilities.items()):
                    continue
                peak = max((found.max() for found in sight.maps.values()), default=0)
                for at, vector in sight.vectors.items():
                    view, has_map = take.views[at], at in sight.maps and peak > 0
                    picture = overlay(sight.maps[at] / peak, view, card.encoder.fit) if has_map else None
                    place = {"take": take.name, "start": clip.start, "end": clip.end, "view": view.name}
                    yield place | {"overlay": picture, "vector": vector}
            advance(len(take.clips))


def tsne(vectors: NDArray[np.float32], seed: int) -> NDArray[np.float64]:
    if not np.ptp(vectors, axis=0).any():  # scikit-learn crashes on points that are all alike
        return np.zeros((len(vectors), 2))
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    model = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), max_iter=500, random_state=seed % 2**32)
    with threadpool_limits(1):  # its many short steps crawl when threads wait for each other on a busy machine
        return np.asarray(model.fit_transform(vectors), np.float64)


def overlay(values: NDArray[np.float32], view: View, fit: Fit) -> str:
    """Paint a map of the encoder's square frame in the view's own shape: dark at 0 and below, yellow at 1."""
    width, height = FrameSpec(1, _OVERLAY_PIXELS, "keep").picture_shape(view)
    painted = Image.fromarray(values.clip(0, 1).astype(np.float32))
    if fit == "letterbox":
        left, top = (_OVERLAY_PIXELS - width) // 2, (_OVERLAY_PIXELS - height) // 2
        square = painted.resize((_OVERLAY_PIXELS, _OVERLAY_PIXELS), Image.Resampling.BICUBIC)
        painted = square.crop((left, top, left + width, top + height))
    else:
        painted = painted.resize((width, height), Image.Resampling.BICUBIC)
    shades = Image.fromarray((np.asarray(painted).clip(0, 1) * (_SHADES - 1)).round().astype(np.uint8))
    stops = np.array([[15, 8, 45, 150], [150, 35, 110, 105], [250, 130, 30, 115], [255, 240, 40, 150]])
    colours = [np.interp(np.linspace(0, 3, _SHADES), range(4), channel) for channel in stops.T]
    shades.putpalette(np.stack(colours, axis=1).astype(np.uint8).tobytes(), "RGBA")
    data = io.BytesIO()
    shades.save(data, "PNG")
    return base64.b64encode(data.getvalue()).decode()
