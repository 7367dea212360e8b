"""`langview.steps_score`."""

from collections.abc import Sequence

from langview.errors import InputError
from langview.evaluation.alignment import PICTURE_ENDINGS, alignment_picture
from langview.evaluation.steps import StepScores, StepsScoreResult, soda_c_rates
from langview.io import Location, PathLike, provenance
from langview.models.steps import formats
from langview.models.steps.formats import locations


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
    """Score predicted steps against true steps.

    Args:
        predictions: A file of steps: ActivityNet Captions' JSON, YouCook2's, or a table.
        truth: One or more files of true steps, or a workspace.
        skip_missing: Leave out the videos that have no predictions, which otherwise score 0.
        soda_c: Whether to give SODA-C, which needs Java. By default, where it can be had in about a minute.
        split: Only the videos of this split.
        videos: Only the videos that this file lists, one to a line.
        per_video: A table to write, with a row for each video.
        plot: A picture to write, of how the predictions of `video` align with its true steps.
        video: By default, the first.
        overwrite: Replace a file that LangView did not write.

    Returns:
        The means over videos in percent, and counts of what was missing or malformed.

    Raises:
        InputError: A file is wrong or may not be replaced, or there is no video to score.
        RunError: `soda_c` is true, and Java is missing or fails.
    """
    source, files, listed = Location.of(predictions), locations(truth), None if videos is None else Location.of(videos)
    table = formats.target(per_video, formats.TABLE_ENDINGS, [source, *files, listed], overwrite)
    picture = formats.target(plot, PICTURE_ENDINGS, [], overwrite)
    if video is not None and picture is None:
        raise InputError("--video chooses the video of --plot, so give both.")
    scores = StepScores(source, files, split, listed, skip_missing)
    if picture is not None:
        provenance.write_bytes(picture, alignment_picture(*scores.alignment(video), picture.suffix))
    by_captions = None if soda_c is False else soda_c_rates(scores.references, scores.predicted, insist=bool(soda_c))
    if table is not None:
        formats.write_table(table, scores.by_video(by_captions))
    return scores.result(by_captions)
