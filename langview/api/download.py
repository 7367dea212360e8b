"""`download`: fetch the models that the settings need, ahead of a run with no network."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import huggingface_hub

from langview.config import ConfigLike, Overrides, Settings
from langview.config.captioners import CaptionerSettings
from langview.config.evaluate import MEDIAPIPE
from langview.errors import InputError, RunError
from langview.evaluation.detectors.plan import roles
from langview.evaluation.scope import choose_judge
from langview.io import pretrained
from langview.labeling.scorers import label_models
from langview.metrics import resources
from langview.models import cues
from langview.models.captioners.engines import has_weights
from langview.models.encoders.backbones import named_backbone
from langview.models.selector.ready import READY
from langview.models.selector.start import start_name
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
    """What only `score`, `evaluate` or `steps score` needs, and is not here."""


def download(*, config: ConfigLike = None, overrides: Overrides = None) -> DownloadResult:
    """Fetch every model that the settings need, and WordNet, into this machine's caches, unless they are there.

    Nothing is installed: the warnings name the command for Java, spaCy's model or MediaPipe, if one is missing.

    Args:
        config: A preset's name, a YAML file, a mapping, or settings. By default, this machine's preset.
        overrides: Settings by dotted name, applied last.

    Returns:
        Where each model lies, and what only the evaluation needs and could not be had.

    Raises:
        InputError: A setting is wrong, or names a model that does not exist.
        RunError: A model that labelling or training needs could not be downloaded.
    """
    settings = settings_for_hardware(config, overrides)
    captioners = (*label_models(settings), *settings.evaluate.judges)
    trusted = {each.model for each in captioners if each.engine_args.get("trust_remote_code") is True}
    needed = dict.fromkeys(_needed(settings))
    found = [_fetched(model, revision, model in trusted) for model, revision in needed]
    warnings = _missing_for_metrics()
    for model, revision in dict.fromkeys(each for each in _for_evaluate(settings) if each not in needed):
        try:
            found.append(_fetched(model, revision, model in trusted))
        except RunError as error:
            warnings.append(str(error))
    for warning in warnings:
        log.warning("%s", warning)
    return DownloadResult(tuple(found), tuple(warnings))


def _missing_for_metrics() -> list[str]:
    warnings = []
    for find in (resources.find_java, _wordnet, resources.find_spacy_model):
        try:
            find()
        except RunError as error:
            warnings.append(str(error))
    return warnings


def _wordnet() -> None:
    try:
        resources.find_wordnet()
    except resources.MissingResource:
        if huggingface_hub.is_offline_mode():
            raise
        log.info("Fetching WordNet.")
        resources.download_wordnet()


def _fetched(model: str, revision: str | None, with_code: bool) -> Downloaded:
    if model == MEDIAPIPE:
        return Downloaded(model, None, str(resources.find_mediapipe()))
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
        if has_weights(captioner):
            yield captioner.model, captioner.revision
            if captioner.adapter:
                yield captioner.adapter, None


def _needed(settings: Settings) -> Iterator[tuple[str, str | None]]:
    yield from _weights(label_models(settings))
    if start_name(settings.train) == READY:
        yield settings.label.encoder or cues.DEFAULT_ENCODER, None
    if weights := named_backbone(settings.train.encoder)._weights():
        yield weights
    if settings.import_.transcribe:
        yield settings.import_.speech_model, None
