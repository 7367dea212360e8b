"""The exported tables. Each comes in pieces, mostly a take at a time, so that memory does not grow.

A new column goes last, where it moves no other.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from langview.errors import InputError
from langview.parallel import thread_map
from langview.records import Episode, Footage, Span
from langview.workspace.clip_ids import clip_id
from langview.workspace.corrections import (
    CorrectedLabels,
    TakeOutcome,
    all_corrections,
    best_views,
    corrected_labels,
    labelled_takes,
    outcomes,
)
from langview.workspace.runs import PROBLEM_SCHEMA, Run
from langview.workspace.workspace import Workspace

_TEXT, _NUMBER, _COUNT, _FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()
_TEXTS = pa.list_(_TEXT)
_CLIP, _ID = {"take": _TEXT, "start": _NUMBER, "end": _NUMBER}, {"clip_id": _TEXT}
_IN_FILE = {"uri": _TEXT, "file_start": _NUMBER, "file_end": _NUMBER}
_OF_A_FRAMES_CLIP = _ID | {"best": _TEXTS, "best_keys": _TEXTS, "confidence": _NUMBER, "source": _TEXT}
_COLUMNS = {
    "views": {"take": _TEXT, "view": _TEXT, "uri": _TEXT, "ego": _FLAG, "offset": _NUMBER, "duration": _NUMBER}
    | {"width": _COUNT, "height": _COUNT, "has_pose": _FLAG, "fps": _NUMBER, "drift": _NUMBER}
    | {"sync_confidence": _NUMBER, "uris": _TEXTS, "end": _NUMBER},
    "clips": _CLIP
    | {"narrations": _TEXTS, "split": _TEXT, "spoken": _TEXT, "best_exo": _TEXTS, "ego_visible": _FLAG}
    | _ID,
    "steps": _CLIP | {"text": _TEXT},
    "scores": _CLIP
    | {"view": _TEXT, "captioner": _TEXT, "caption": _TEXT, "score": _NUMBER}
    | (_ID | {"scorer": _TEXT, "combined": _NUMBER}),
    "labels": _CLIP | {"best": _TEXTS, "confidence": _NUMBER} | _ID | {"source": _TEXT, "model_best": _TEXTS},
    "selections": _CLIP | {"view": _TEXT, "scores": pa.map_(_TEXT, _NUMBER)} | _ID,
    "dataset": (_ID | {"take": _TEXT, "split": _TEXT, "start": _NUMBER, "end": _NUMBER, "narrations": _TEXTS})
    | {"view": _TEXT, "is_best": _FLAG, "score": _NUMBER, "confidence": _NUMBER, "source": _TEXT}
    | (_IN_FILE | {"files": pa.list_(pa.struct(_IN_FILE))}),
    "lerobot": {"episode_index": _COUNT, "frame_index": _COUNT, "timestamp": pa.float32(), "take": _TEXT}
    | _OF_A_FRAMES_CLIP,
    "corrections": _ID | _CLIP | {"best": _TEXTS, "poor": _TEXTS, "origin": _TEXT, "made": _TEXT, "problem": _TEXT},
}
SCHEMAS = {name: pa.schema(columns.items()) for name, columns in _COLUMNS.items()} | {"problems": PROBLEM_SCHEMA}
_ROUNDING_FRAMES = 0.01

Rows = list[dict[str, Any]]


def read_table(workspace: Workspace, run: Run, table: str) -> Iterator[pa.Table]:
    """Yield a table's pieces. There is always at least one, so an empty table still has its columns."""
    is_empty = True
    for piece in _READERS[table](workspace, run):
        is_empty = False
        yield pa.Table.from_pylist(piece, SCHEMAS[table]) if isinstance(piece, list) else piece
    if is_empty:
        yield SCHEMAS[table].empty_table()


def with_clip_ids(table: pa.Table) -> pa.Table:
    takes, starts, ends = (table[column].to_pylist() for column in _CLIP)
    return table.append_column("clip_id", pa.array(map(clip_id, takes, zip(starts, ends, strict=True)), _TEXT))


def _clip(take: str, span: Span) -> dict[str, Any]:
    return {"clip_id": clip_id(take, span), "take": take, "start": span[0], "end": span[1]}


def _views(workspace: Workspace, run: Run) -> Iterator[Rows]:
    for take in workspace.takes():
        yield [
            view.model_dump(exclude={"poses"})
            | {"take": take.name, "view": view.name, "uri": view.uri, "uris": [file.uri for file in view.all_files]}
            | {"duration": view.duration, "has_pose": bool(view.poses)}
            | {"offset": view.files[0].file_start + view.offset, "end": _end(view.files[0])}
            for view in take.views
        ]


def _end(file: Footage) -> float | None:
    return round(file.file_start + file.duration, 6) if file.excerpt else None


def _clips(workspace: Workspace, run: Run) -> Iterator[Rows]:
    return ([clip.model_dump() | _clip(take.name, clip.span) for clip in take.clips] for take in workspace.takes())


def _steps(workspace: Workspace, run: Run) -> Iterator[Rows]:
    return ([step.model_dump() | {"take": take.name} for step in take.steps] for take in workspace.takes())


def _scores(workspace: Workspace, run: Run) -> Iterator[pa.Table]:
    for labels in filter(None, thread_map(run.labels, run.label_files.names(), workspace.threads)):
        clip, view, captioner = np.nonzero(~np.isnan(labels.scores.transpose(0, 2, 1)))
        spans = np.array(labels.spans).reshape(-1, 2)[clip]
        columns = [
            [labels.take] * len(clip),
            *spans.T,
            np.array(labels.views, object)[view],
            np.array(labels.captioners, object)[captioner],
            [None] * len(clip) if labels.captions is None else labels.captions[clip, captioner, view],
            labels.scores[clip, captioner, view],
            np.array([clip_id(labels.take, span) for span in labels.spans], object)[clip],
            np.array(labels.scorers, object)[captioner] if labels.scorers else [None] * len(clip),
            labels.combined[clip, view],
        ]
        yield pa.table(columns, schema=SCHEMAS["scores"])


def _labels(workspace: Workspace, run: Run) -> Iterator[Rows]:
    def read(name: str) -> CorrectedLabels | None:
        return corrected_labels(workspace, run, workspace.take(name))

    for found in filter(None, thread_map(read, labelled_takes(workspace, run), workspace.threads)):
        labels, own = found.labels, best_views(found.own) if found.own else {}
        best = best_views(labels)
        yield [
            _clip(labels.take, span)
            | {"best": best[span], "confidence": confidence, "model_best": own.get(span, ())}
            | {"source": "correction" if is_corrected else "model"}
            for span, confidence, is_corrected in zip(labels.spans, labels.confidence, found.is_corrected, strict=True)
        ]


def _selections(workspace: Workspace, run: Run) -> Iterator[Rows]:
    for found in filter(None, thread_map(run.selections, run.selection_files.names(), workspace.threads)):
        yield [
            _clip(found.take, span)
            | {"view": chosen}
            | {"scores": [(view, share) for view, share in zip(found.views, row, strict=True) if not np.isnan(share)]}
            for span, chosen, row in zip(found.spans, found.chosen(), found.probabilities, strict=True)
            if chosen is not None
        ]


def _dataset(workspace: Workspace, run: Run) -> Iterator[Rows]:
    return (list(_dataset_rows(outcome)) for outcome in outcomes(workspace, run))


def _dataset_rows(outcome: TakeOutcome) -> Iterator[dict[str, Any]]:
    take = outcome.take
    for row, clip in enumerate(outcome.clips):
        shared = _clip(take.name, clip.span) | {"split": clip.split, "narrations": clip.narrations}
        shared |= {"confidence": outcome.confidence[row], "source": outcome.sources[row]}
        for column in np.flatnonzero(~np.isnan(outcome.scores[row])):
            parts = take.views[column].file_spans(*clip.span)
            files: Rows = [dict(zip(_IN_FILE, part, strict=True)) for part in parts]
            yield (
                shared
                | {"view": take.views[column].name, "is_best": bool(outcome.best[row, column])}
                | {"score": outcome.scores[row, column], "files": files}
                | max(files, key=lambda file: file["file_end"] - file["file_start"], default={})
            )


def _lerobot(workspace: Workspace, run: Run) -> Iterator[pa.Table]:
    """Yield a row for every frame of each episode that has any label. A frame in no labelled clip has nulls."""
    others = episodes = 0
    for outcome in outcomes(workspace, run):
        if outcome.take.episode:
            episodes += 1
            yield _frames(outcome, outcome.take.episode)
        else:
            others += 1
    if others and not episodes:
        raise InputError(f"{workspace.root}: no labelled take came from a LeRobot dataset. Export `dataset` instead.")


def _frames(outcome: TakeOutcome, episode: Episode) -> pa.Table:
    take, keys = outcome.take, dict(episode.cameras)
    # A video may be a frame short of its episode. No row is made for frames that lie further past it.
    frames = np.arange(min(episode.frames, math.ceil(take.duration * episode.fps) + 1))
    clip_of = np.full(len(frames), -1)
    for index, clip in sorted(enumerate(outcome.clips), key=lambda item: item[1].start - item[1].end):  # shortest wins
        first, stop = (math.ceil(time * episode.fps - _ROUNDING_FRAMES) for time in clip.span)
        clip_of[first : None if clip.end >= round(take.duration, 6) else stop] = index
    best = [[view.name for view, is_best in zip(take.views, row, strict=True) if is_best] for row in outcome.best]
    clips = pa.table(
        {
            "clip_id": [clip_id(take.name, clip.span) for clip in outcome.clips],
            "best": best,
            "best_keys": [[keys[name] for name in names] for names in best],
            "confidence": outcome.confidence,
            "source": outcome.sources,
        },
        pa.schema(_OF_A_FRAMES_CLIP.items()),
    ).take(pa.array(clip_of, mask=clip_of < 0))
    times = (frames / episode.fps).astype(np.float32)
    own = [np.full(len(frames), episode.number), frames, times, pa.repeat(take.name, len(frames))]
    return pa.table([*own, *clips.columns], schema=SCHEMAS["lerobot"])


def _corrections(workspace: Workspace, run: Run) -> Iterator[Rows]:
    yield [
        _clip(each.take, each.span)
        | {"best": each.good, "poor": each.poor, "origin": each.origin, "problem": why or None}
        | {"made": each.made.isoformat(timespec="seconds")}
        for each, why in all_corrections(workspace)
    ]


def _problems(workspace: Workspace, run: Run) -> Iterator[Rows]:
    return ([problem.model_dump()] for log in (workspace.problems, run.problems) for problem in log)


_READERS: dict[str, Callable[[Workspace, Run], Iterator[pa.Table | Rows]]] = {
    "views": _views,
    "clips": _clips,
    "steps": _steps,
    "scores": _scores,
    "labels": _labels,
    "selections": _selections,
    "dataset": _dataset,
    "lerobot": _lerobot,
    "corrections": _corrections,
    "problems": _problems,
}
