"""`langview.steps_score`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from langview.errors import InputError, RunError
from langview.evaluation import steps
from langview.evaluation.alignment import PICTURE_ENDINGS, alignment_picture
from langview.evaluation.steps import NOTHING, Figures, Soda
from langview.io import Location, PathLike, provenance
from langview.metrics import soda as captions
from langview.metrics.segments import References, Segments
from langview.metrics.soda import Rates
from langview.models.steps import formats
from langview.models.steps.formats import locations, read_predictions, read_references, spelt_as_in
from langview.runtime.progress import log

_MOST_PAIRS_UNASKED = 50_000


@dataclass(frozen=True)
class StepsScoreResult(Figures):
    """The figures are percentages, and means over videos."""

    soda_c: Soda | None
    videos: int
    """Those that were scored."""
    missing: int
    """Videos that have true steps and are not in the predictions. They score 0, unless they are skipped."""
    unknown: int
    """Videos that are only in the predictions."""
    empty_videos: int
    """Videos whose list of predictions is empty. They score 0."""
    predictions: int
    empty: int
    reversed: int
    overlong: int
    """These three count predictions: of no length, ending before they start, and reaching outside the video."""


def steps_score(
    predictions: PathLike,
    truth: "PathLike | Sequence[PathLike]",
    *,
    skip_missing: bool = False,
    soda_c: bool | None = None,
    split: str | None = None,
    videos: "PathLike | None" = None,
    per_video: "PathLike | None" = None,
    plot: "PathLike | None" = None,
    video: str | None = None,
    overwrite: bool = False,
) -> StepsScoreResult:
    """Score predicted steps against one or more files of true steps, or a workspace.

    SODA-C needs Java. Unless `soda_c` says otherwise, it is given where it can be had in about a minute.
    `split`, and the list in the file `videos`, choose the videos. `per_video` is a table to write, and `plot`
    a picture of the alignment of `video`, by default the first. Only with `overwrite` do these replace
    a file that LangView did not write.
    """
    source, files, listed = Location.of(predictions), locations(truth), None if videos is None else Location.of(videos)
    table = formats.target(per_video, formats.TABLE_ENDINGS, [source, *files, listed], overwrite)
    picture = formats.target(plot, PICTURE_ENDINGS, [], overwrite)
    if video is not None and picture is None:
        raise InputError("--video chooses the video of --plot, so give both.")
    every, given = read_references(files, split, listed), read_predictions(source)
    # A file that spells a video both ways means two videos.
    spelt = {name: spelt_as_in(given, name) for name in every}
    found = {name: given[own] for name, own in spelt.items() if own in given and (own == name or own not in every)}
    references = {name: every[name] for name in found} if skip_missing else every
    if not references:
        raise InputError(f"{source}: none of its videos has true steps in {files[0]}, such as {next(iter(every))!r}.")
    predicted = {name: found.get(name, NOTHING) for name in references}
    scores = {name: steps.score_video(references[name], predicted[name]) for name in references}

    if picture is not None:
        shown = next(iter(found or scores)) if video is None else spelt_as_in(scores, video)
        if shown not in scores:
            raise InputError(f"{video!r} is not among the videos that are scored, such as {next(iter(scores))!r}.")
        drawn = alignment_picture(shown, scores[shown].truth, predicted[shown], picture.suffix)
        provenance.write_bytes(picture, drawn)
    by_captions = None if soda_c is False else _soda_c(references, predicted, insist=bool(soda_c))
    if table is not None:
        rows = [
            steps.video_row(name, score, predicted[name], by_captions[at] if by_captions else None)
            for at, (name, score) in enumerate(scores.items())
        ]
        formats.write_table(table, pa.Table.from_pylist(rows))

    odd = Counter[str]()
    for name, own in found.items():
        odd.update(steps.oddities(references[name], own))
    return StepsScoreResult(
        **vars(steps.figures(list(scores.values()))),
        soda_c=Soda.mean_of(by_captions) if by_captions else None,
        videos=len(scores),
        missing=len(every) - len(found),
        unknown=len(given) - len(found),
        empty_videos=sum(not steps for steps in found.values()),
        predictions=sum(map(len, found.values())),
        empty=odd["empty"],
        reversed=odd["reversed"],
        overlong=odd["overlong"],
    )


def _soda_c(references: References, predicted: Mapping[str, Segments], insist: bool) -> list[Rates] | None:
    sides = predicted.values(), [truth for truths in references.values() for truth in truths]
    if not all(any(any(steps.sentences) for steps in side) for side in sides):
        if insist:
            raise InputError("SODA-C needs sentences, in both the predictions and the true steps.")
        return None
    pairs = captions.sentence_pairs(references, predicted)
    if len(pairs) > _MOST_PAIRS_UNASKED and not insist:
        log.warning(
            "SODA-C is left out, since it would compare %s pairs of sentences. Add --soda-c.", f"{len(pairs):,}"
        )
        return None
    try:
        return captions.soda_c(references, predicted, captions.meteor_of(pairs))
    except RunError as error:
        if insist:
            raise
        log.warning("SODA-C is left out: %s", error)
        return None
