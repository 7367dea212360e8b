"""`download`: fetch the models that the settings need, ahead of a run with no network."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from langview.config import ConfigLike, Overrides, Settings
from langview.config.captioners import CaptionerSettings
from langview.config.evaluate import MEDIAPIPE
from langview.config.train import EGOVLP, RANDOM_WEIGHTS
from langview.errors import InputError, RunError
from langview.evaluation.detectors import mediapipe
from langview.evaluation.detectors.plan import roles
from langview.evaluation.scope import choose_judge
from langview.io import pretrained
from langview.metrics.bringing import bring_all
from langview.runtime.progress import log
from langview.workspace.settings import settings_for_hardware


@dataclass(frozen=True)
class Downloaded:
    model: str
    revision: str | None
    """The commit on the Hub. None for a file or folder."""
    path: str


@dataclass(frozen=True)
class DownloadResult:
    models: tuple[Downloaded, ...]
    warnings: tuple[str, ...]
    """What only `score`, `evaluate` or `steps score` needs, and could not be fetched."""


def download(*, config: ConfigLike = None, overrides: Overrides = None) -> DownloadResult:
    """Bring every model that the settings need to this machine's caches, and Java, WordNet and spaCy's model.

    What is there already is not fetched.
    """
    settings = settings_for_hardware(config, overrides)
    captioners = (*settings.captioners, *settings.evaluate.judges)
    trusted = {each.model for each in captioners if each.engine_args.get("trust_remote_code") is True}
    needed = dict.fromkeys(_needed(settings))
    found = [_fetched(model, revision, model in trusted) for model, revision in needed]
    warnings = bring_all()
    for model, revision in dict.fromkeys(each for each in _for_evaluate(settings) if each not in needed):
        try:
            found.append(_fetched(model, revision, model in trusted))
        except RunError as error:
            warnings.append(str(error))
    for warning in warnings:
        log.warning("%s", warning)
    return DownloadResult(tuple(found), tuple(warnings))


def _fetched(model: str, revision: str | None, with_code: bool) -> Downloaded:
    if model == MEDIAPIPE:
        return Downloaded(model, None, str(mediapipe.fetch()))
    log.info("Fetching %s.", model)
    commit = None if pretrained.is_stored(model) else pretrained.identify(model, revision)
    return Downloaded(model, commit, str(pretrained.fetch(model, commit, with_code=with_code)))


def _for_evaluate(settings: Settings) -> Iterator[tuple[str, str | None]]:
    with contextlib.suppress(InputError):  # `evaluate` says why there is no judge
        yield from _weights([choose_judge(settings)])
    for role in roles(settings.evaluate.detector_baselines):
        yield getattr(settings.evaluate, role), None


def _weights(captioners: Iterable[CaptionerSettings]) -> Iterator[tuple[str, str | None]]:
    for captioner in captioners:
        if captioner.engine != "server":
            yield captioner.model, captioner.revision
            if captioner.adapter:
                yield captioner.adapter, None


def _needed(settings: Settings) -> Iterator[tuple[str, str | None]]:
    yield from _weights(settings.captioners)
    encoder = settings.train.encoder
    if encoder.model != EGOVLP:
        yield encoder.model, encoder.revision
    elif encoder.checkpoint and encoder.checkpoint != RANDOM_WEIGHTS:
        yield encoder.checkpoint, None
    if settings.import_.transcribe:
        yield settings.import_.speech_model, None
