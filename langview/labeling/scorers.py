"""The scorers: what each asks a model about a clip, and how it turns the answers into a score."""

import functools
import inspect
import reprlib
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import ValidationError

from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.config.label import LabelSettings
from langview.config.load import explain
from langview.errors import InputError
from langview.inference.stage import is_finite_number
from langview.labeling.negatives import OtherNarrations, stock_others
from langview.metrics.cider import DocumentFrequencies, cider
from langview.metrics.words import words
from langview.models.captioners.chat import CAPTION
from langview.records import Clip, Take
from langview.registry import Plugin, Registry
from langview.workspace import OutputCache, Value
from langview.workspace.outputs import Question

Answers = Mapping[Question, Value]
Scored = tuple[NDArray[np.float64], NDArray[np.object_] | None]
"""Scores, with NaN where an answer is missing, and the captions behind them if there are any."""

_OPTIONS = "label.options"


class Scorer(Plugin):
    """Says what to ask about each clip, and turns one model's answers about one view into a score.

    Left as it is, it asks about each narration and takes the mean. Its `Options` come from `label.options`.
    The driver and each decoding task make one, so weights belong in an `Engine`.

    Args:
        workspace: For statistics of the whole dataset, which belong in `workspace.frozen`.
        settings: The `label` section.

    Attributes:
        unit: How far a score typically lies from its clip's mean. With it, a take of few clips is not judged by its
            own deviation alone, which would make two nearly equal views seem far apart.

    Raises:
        InputError: The options are wrong.
    """

    unit: ClassVar[float | None] = None
    _reads_bytes: ClassVar[bool] = True

    def __init__(self, workspace: OutputCache, settings: LabelSettings) -> None:
        self.options = self.read_options(settings.options, _OPTIONS)

    @classmethod
    def models(cls, options: Any) -> Sequence[CaptionerSettings]:
        """Name the scorer's own models, which are then asked in place of the captioners.

        Args:
            options: Its `Options`.

        Returns:
            Settings as for a captioner. Frames that they leave open are those of the `label` section.
        """
        return ()

    @classmethod
    def _models_for(cls, settings: LabelSettings) -> Sequence[CaptionerSettings]:
        if list(inspect.signature(cls.models).parameters)[:1] == ["self"]:
            raise InputError(f"{cls.__name__}.models must be a @classmethod.")
        try:
            models = cls.models(cls.read_options(settings.options, _OPTIONS))
        except ValidationError as error:
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            cause = explain(".".join(map(str, fault["loc"])), fault, CaptionerSettings)
            raise InputError(f"{cls.__name__}.models: in its {error.title}, {cause}") from None
        if not (isinstance(models, Sequence) and all(isinstance(model, CaptionerSettings) for model in models)):
            raise InputError(f"{cls.__name__}.models must return a list of CaptionerSettings.")
        return models

    def queries(self, take: Take) -> list[tuple[str, ...]]:
        """Say what to ask about every view.

        Args:
            take: A take, with its clips and their narrations.

        Returns:
            The queries of each clip, and none for a clip with no narration.
        """
        return [tuple(dict.fromkeys(clip.narrations)) for clip in take.clips]

    def score_clip(self, clip: Clip, answers: Mapping[str, Any]) -> float:
        """Score one view of a clip.

        Args:
            clip: A narrated clip.
            answers: What one model answered to each of its queries.

        Returns:
            A finite number, which is higher for a better view.
        """
        return statistics.fmean(answers[text] for text in clip.narrations)

    def score(self, take: Take, answers: Iterable[Answers]) -> Scored:
        """Score every clip by each set of answers (one model's, about one view): sets x clips.

        Override this in place of `score_clip` to work on a whole take at once.

        Args:
            take: A take, with its clips and their narrations.
            answers: The sets, each a mapping from a clip's `(start, end, query)` to its value. It can be read once.

        Returns:
            An array of scores, with NaN where an answer is missing, and None or a like array of captions.
        """
        asked = list(zip(take.clips, self.queries(take), strict=True))

        def one(clip: Clip, queries: tuple[str, ...], found: Answers) -> float:
            known = {query: found[key] for query in queries if (key := (*clip.span, query)) in found}
            if not queries or len(known) < len(set(queries)):
                return np.nan
            score = self.score_clip(clip, known)
            if not is_finite_number(score):
                raise InputError(
                    f"{type(self).__name__}.score_clip must return a finite number, not {reprlib.repr(score)}. It was "
                    f"given {reprlib.repr(known)}, for the clip at {clip.start:g} s of the take {take.name!r}."
                )
            return score

        return np.array([[one(*each, found) for each in asked] for found in answers], np.float64), None


SCORERS: Registry[Scorer] = Registry(
    "scorer",
    Scorer,
    {
        "contrast": f"{__name__}:Contrast",
        "likelihood": f"{__name__}:Likelihood",
        "cider": f"{__name__}:Cider",
        "match": "langview.labeling.cue_scorers:Match",
        "close_up": "langview.labeling.cue_scorers:CloseUp",
        "motion": "langview.labeling.cue_scorers:Motion",
    },
)


def make_scorer(workspace: OutputCache, settings: LabelSettings) -> Scorer:
    """Make the scorer of settings that name only one."""
    return SCORERS.get(settings.scorer)(workspace, settings)


class Queries:
    """A scorer's `queries`, for a stage. A worker makes its own scorer when it needs one, and says so if it cannot."""

    def __init__(self, workspace: OutputCache, settings: LabelSettings) -> None:
        self._arguments = workspace, settings.model_copy(update={"scorer": SCORERS.path(settings.scorer)})

    @functools.cached_property
    def scorer(self) -> Scorer:
        return make_scorer(*self._arguments)

    def __call__(self, take: Take) -> list[tuple[str, ...]]:
        asked = self.scorer.queries(take)
        if not (isinstance(asked, Sequence) and len(asked) == len(take.clips) and all(map(_are_texts, asked))):
            raise InputError(
                f"{type(self.scorer).__name__}.queries must return a tuple of texts for each of the take's "
                f"{len(take.clips)} clips, as in [('one',), ()], not {reprlib.repr(asked)}."
            )
        return asked

    def __reduce__(self) -> tuple[Any, ...]:
        return Queries, self._arguments


def _are_texts(queries: object) -> bool:
    return isinstance(queries, tuple | list) and all(isinstance(query, str) for query in queries)


def scorer_recipe(settings: LabelSettings) -> dict[str, Any]:
    """Give the settings that shape a label, beside the models' outputs. A scorer inherits those of its base."""
    scorer = SCORERS.get(settings.scorer)
    recipe = settings.recipe() | scorer.recipe(settings.options, _OPTIONS)
    for name, base in (("contrast", Contrast), ("cider", Cider)):
        recipe |= settings.recipe(name) if issubclass(scorer, base) else {}
    return recipe


@dataclass(frozen=True)
class ChosenScorer:
    name: str
    weight: float
    settings: LabelSettings
    """As if it were the only scorer: with its name, its own options, and the rule spelt out."""
    models: tuple[CaptionerSettings, ...]
    """With none, the captioners answer it."""


def scorer_weights(settings: LabelSettings) -> dict[str, float]:
    """Give the weight of each scorer in use, importing none. Raise InputError for an unknown name, or for none."""
    names, weights = dict[str, str](), dict[str, float]()
    for name, weight in settings.scorers.items():
        weights[names.setdefault(SCORERS.path(name), name)] = weight  # `close-up` and `close_up` are one
    if not any(weights.values()):
        raise InputError("`label.weights` leaves no scorer: give one a weight above 0.")
    return {name: weight for name, weight in weights.items() if weight}


def chosen_scorers(settings: LabelSettings) -> list[ChosenScorer]:
    """Give the scorers in use. Each gets the options that it declares, and one refuses those that none does."""
    weights = scorer_weights(settings)
    classes = {name: SCORERS.get(name) for name in weights}
    declared = {key for scorer in classes.values() for key in scorer.Options.model_fields}
    catch_all = max(classes, key=lambda name: len(classes[name].Options.model_fields))
    chosen = []
    for name, scorer in classes.items():
        options = {
            key: value
            for key, value in settings.options.items()
            if key in scorer.Options.model_fields or (key not in declared and name == catch_all)
        }
        changes = {"scorer": name, "weights": {}, "options": options, "aggregate": settings.rule(len(weights))}
        own = settings.model_copy(update=changes)
        chosen.append(ChosenScorer(name, weights[name], own, tuple(scorer._models_for(own))))
    return chosen


def own_models(settings: LabelSettings) -> tuple[CaptionerSettings, ...]:
    """Give the models that the scorers bring with them, each once."""
    models: dict[str, CaptionerSettings] = {}
    for model in (model for chosen in chosen_scorers(settings) for model in chosen.models):
        if models.setdefault(model.name, model) != model:
            raise InputError(f"two different models of the scorers {settings.scorer} are named {model.name!r}.")
    return tuple(models.values())


def asked_captioners(settings: Settings) -> tuple[CaptionerSettings, ...]:
    """Give the captioners, or none where every scorer has a model of its own."""
    askers = [chosen.name for chosen in chosen_scorers(settings.label) if not chosen.models]
    if askers and not settings.captioners:
        raise InputError(f"the scorer {askers[0]} needs a captioner, and `captioners` is empty. Use --config cpu.")
    captioners = settings.captioners if askers else ()
    if taken := {each.name for each in captioners} & {each.name for each in own_models(settings.label)}:
        raise InputError(f"captioner {min(taken)}: a scorer's own model has that name. Give the captioner another.")
    return captioners


def label_models(settings: Settings) -> tuple[CaptionerSettings, ...]:
    """Give the models that labeling asks."""
    return own_models(settings.label) + asked_captioners(settings)


class Likelihood(Scorer):
    """log p(narration | view), averaged over the clip's narrations."""

    unit = 2.0

    def queries(self, take: Take) -> list[tuple[str, ...]]:
        return [tuple(weights) for weights in self._weights(take)]

    def score(self, take: Take, answers: Iterable[Answers]) -> Scored:
        terms = self._weights(take)
        questions = [(*clip.span, text) for clip, weights in zip(take.clips, terms, strict=True) for text in weights]
        factors = np.array([weight for weights in terms for weight in weights.values()])
        sizes = np.array([len(weights) for weights in terms], np.int64)
        clip_of = np.repeat(np.arange(len(terms)), sizes)
        sums = [
            np.bincount(clip_of, factors * np.array(list(map(found.get, questions)), np.float64), len(terms))
            for found in answers
        ]
        return np.where(sizes > 0, np.array(sums), np.nan), None

    def _weights(self, take: Take) -> list[dict[str, float]]:
        """Give, for each clip, the weight of each text's log-probability in its score."""
        return [
            {text: clip.narrations.count(text) / len(clip.narrations) for text in clip.narrations}
            for clip in take.clips
        ]


class Contrast(Likelihood):
    """The likelihood, less lambda times its mean over other narrations: what a view favours anyway cancels out.

    The take's own narrations also cancel the evidence that its subject is in sight at all. Stock ones keep it.
    """

    def __init__(self, workspace: OutputCache, settings: LabelSettings) -> None:
        super().__init__(workspace, settings)
        self._others = OtherNarrations(workspace, settings.others, settings.others_from)
        self._stock = settings.stock_others
        self._lambda = settings.contrast_weight

    def _weights(self, take: Take) -> list[dict[str, float]]:
        weights = super()._weights(take)
        for own, clip, drawn in zip(weights, take.clips, self._others.of(take), strict=True):
            others = drawn + stock_others(clip, drawn, self._stock)
            own |= {text: -self._lambda / len(others) for text in others}
        return weights


class Cider(Scorer):
    """CIDEr-D of the view's caption against the clip's narrations."""

    def __init__(self, workspace: OutputCache, settings: LabelSettings) -> None:
        super().__init__(workspace, settings)
        self._workspace = workspace
        self._as_the_paper = settings.cider == "paper"

    def queries(self, take: Take) -> list[tuple[str, ...]]:
        return [(CAPTION,) if clip.narrations else () for clip in take.clips]

    def score(self, take: Take, answers: Iterable[Answers]) -> Scored:
        questions = [(*clip.span, CAPTION) for clip in take.clips]
        captions = np.array([list(map(found.get, questions)) for found in answers], object)
        return self.score_captions(take, captions), captions

    def score_captions(self, take: Take, captions: NDArray[np.object_]) -> NDArray[np.float64]:
        """Score an array of captions (or None) whose last axis is the take's clips."""
        narrated = np.array([bool(clip.narrations) for clip in take.clips], bool)
        present = np.not_equal(captions, np.array(None)) & narrated
        references = [take.clips[index].narrations for index in np.nonzero(present)[-1]]
        scores = np.full(captions.shape, np.nan)
        if self._as_the_paper:
            frequencies = DocumentFrequencies.count(_documents([take]), str.split)
            scores[present] = cider(captions[present].tolist(), references, frequencies, str.split) / 10
        else:
            scores[present] = cider(captions[present].tolist(), references, self._frequencies, words)
        return scores

    @functools.cached_property
    def _frequencies(self) -> DocumentFrequencies:
        table = self._workspace.frozen.table("label/cider", self._count)
        ngrams, counts = table["ngram"].to_numpy(), table["documents"].to_numpy()
        return DocumentFrequencies(ngrams[1:], counts[1:], int(counts[0]))

    def _count(self) -> pa.Table:
        """The first row stands for the empty n-gram, which every document holds."""
        found = DocumentFrequencies.count(_documents(self._workspace.takes()))
        return pa.table(
            {"ngram": np.insert(found.ngrams, 0, 0), "documents": np.insert(found.counts, 0, found.documents)}
        )


def _documents(takes: Iterable[Take]) -> Iterable[tuple[str, ...]]:
    return (clip.narrations for take in takes for clip in take.clips if clip.narrations)
