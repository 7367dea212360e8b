"""`download`: fetch the models that the settings need, ahead of a run with no network."""

from collections.abc import Iterator
from dataclasses import dataclass

from langview import models
from langview.api.settings import settings_for_hardware
from langview.config import ConfigLike, Overrides, Settings
from langview.config.train import EGOVLP, RANDOM_WEIGHTS
from langview.progress import log


@dataclass(frozen=True)
class Downloaded:
    model: str
    revision: str | None
    """The commit on the Hub. None for a file or folder."""
    path: str


@dataclass(frozen=True)
class DownloadResult:
    models: tuple[Downloaded, ...]


def download(*, config: ConfigLike = None, overrides: Overrides = None) -> DownloadResult:
    """Bring every model that the settings need to this machine's caches. What is there already is not fetched."""
    found = []
    for model, revision in dict.fromkeys(_needed(settings_for_hardware(config, overrides))):
        log.info("Fetching %s.", model)
        commit = None if models.is_stored(model) else models.identify(model, revision)
        found.append(Downloaded(model, commit, str(models.fetch(model, commit))))
    return DownloadResult(tuple(found))


def _needed(settings: Settings) -> Iterator[tuple[str, str | None]]:
    for captioner in settings.captioners:
        if captioner.engine != "server":
            yield captioner.model, captioner.revision
            if captioner.adapter:
                yield captioner.adapter, None
    encoder = settings.train.encoder
    if encoder.model != EGOVLP:
        yield encoder.model, encoder.revision
    elif encoder.checkpoint and encoder.checkpoint != RANDOM_WEIGHTS:
        yield encoder.checkpoint, None
    if settings.import_.transcribe:
        yield settings.import_.speech_model, None
