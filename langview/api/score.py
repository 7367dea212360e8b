"""`langview.score`."""

from collections.abc import Sequence
from dataclasses import dataclass

from langview.config import ConfigLike, Overrides, load_settings
from langview.datasets.readers.scores import read_caption_file
from langview.io import Location, PathLike
from langview.metrics.captions import METRICS, Corpus, measure
from langview.runtime.progress import log


@dataclass(frozen=True)
class ScoreResult:
    """A metric is None where it was not asked for, or needs what this machine lacks."""

    captions: int
    titles: dict[str, str]
    """Of the metrics that are there."""
    warnings: tuple[str, ...]
    cider: float | None = None
    """As pycocoevalcap gives it, from 0 to 10. The others go from 0 to 1."""
    meteor: float | None = None
    """METEOR 1.5, as pycocoevalcap gives it."""
    cider_paper: float | None = None
    meteor_nltk: float | None = None
    v_iou: float | None = None
    n_iou: float | None = None
    nc_iou: float | None = None


def score(file: PathLike, *, config: ConfigLike = None, overrides: Overrides = None) -> ScoreResult:
    """Measure captions against their references.

    Args:
        file: A table with the columns `caption`, `references` and perhaps `take`.
        config: A preset's name, a YAML file, a mapping, or settings.
        overrides: Settings by dotted name, applied last. `evaluate.metrics` chooses the metrics.

    Returns:
        Each metric over the whole file. One that needs what this machine lacks is None, with a warning.

    Raises:
        InputError: The file or a setting is wrong.
        RunError: Java fails.
    """
    settings = load_settings(config, overrides)
    metrics: Sequence[str] = settings.evaluate.metrics or tuple(METRICS)
    rows = read_caption_file(Location.of(file), settings.import_.encoding)
    captions, references = [row.caption for row in rows], [row.references for row in rows]
    measures = measure(Corpus(captions, list(range(len(rows))), references, [row.take for row in rows]), metrics)
    for warning in measures.warnings:
        log.warning("%s", warning)
    titles = {name: found.title for name, found in measures.found.items()}
    figures = {
        name: float(found.each.mean()) if found.corpus is None else found.corpus
        for name, found in measures.found.items()
    }
    return ScoreResult(len(rows), titles, tuple(measures.warnings), **figures)
