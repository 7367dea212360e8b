"""The scorers: what each asks a captioner about a clip, and how it turns the answers into a score."""

import functools
import inspect
import reprlib
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.config.label import LabelSettings
from langview.errors import InputError
from langview.inference.stage import is_finite_number
from langview.labeling.negatives import OtherNarrations, stock_others
from langview.metrics.cider import DocumentFrequencies, cider
from langview.metrics.words import words
from langview.models.captioners.chat import CAPTION
from langview.records import Clip, Take
from langview.registry import Plugin, Registry
from langview.workspace import Value, Workspace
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

    Raises:
        InputError: The options are wrong.
    """

    def __init__(self, workspace: Workspace, settings: LabelSettings) -> None:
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
    "scorer", Scorer, {name.lower(): f"{__name__}:{name}" for name in ("Contrast", "Likelihood", "Cider")}
)


def make_scorer(workspace: Workspace, settings: LabelSettings) -> Scorer:
    return SCORERS.get(settings.scorer)(workspace, settings)


class Queries:
    """A scorer's `queries`, for a stage. A worker makes its own scorer when it needs one, and says so if it cannot."""

    def __init__(self, workspace: Workspace, settings: LabelSettings) -> None:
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


def own_models(settings: LabelSettings) -> tuple[CaptionerSettings, ...]:
    """Give the models that the scorer brings with it. Ours bring none."""
    scorer = SCORERS.get(settings.scorer)
    if list(inspect.signature(scorer.models).parameters)[:1] == ["self"]:
        raise InputError(f"{scorer.__name__}.models must be a @classmethod.")
    models = scorer.models(scorer.read_options(settings.options, _OPTIONS))
    if not (isinstance(models, Sequence) and all(isinstance(model, CaptionerSettings) for model in models)):
        raise InputError(f"{scorer.__name__}.models must return a list of CaptionerSettings.")
    return tuple(models)


def label_models(settings: Settings) -> tuple[CaptionerSettings, ...]:
    """Give the models that labeling asks."""
    return own_models(settings.label) or settings.captioners


class Likelihood(Scorer):
    """log p(narration | view), averaged over the clip's narrations."""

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

    def __init__(self, workspace: Workspace, settings: LabelSettings) -> None:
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

    def __init__(self, workspace: Workspace, settings: LabelSettings) -> None:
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
