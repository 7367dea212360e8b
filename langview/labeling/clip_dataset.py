"""`langview.ClipDataset`."""

import operator
from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from langview.errors import InputError
from langview.io import PathLike
from langview.labeling.current import make_current
from langview.records import Span, Split, View
from langview.runtime.progress import log
from langview.video.sampling import FrameSpec, clip_frames
from langview.workspace import Workspace
from langview.workspace.artifacts import command
from langview.workspace.clip_ids import clip_id
from langview.workspace.corrections import TakeOutcome, outcomes


class ClipDataset(Dataset[dict[str, Any]]):
    """A map-style PyTorch dataset with an item for each clip of `export WORK dataset`, decoded when asked for.

    Every item has the same shapes, so PyTorch's own collation batches them. With V the most views that any take has:

    - `frames`: uint8, V x frames x 3 x size x size, at the same times in every view. Zero where `mask` is false.
    - `label`: float32, V. 1 for each best view, and 0 for the others.
    - `mask`: bool, V. False where the take has fewer views, or a view has no score or no picture.
    - `scores`: float32, V. 0 where there is none.
    - `views`: V names, of which those past the take's own are empty.
    - `narration`, `clip_id`, `take`, `source`: text. `start`, `end`, `confidence`: numbers.

    Args:
        work: The workspace.
        name: The run.
        split: Only the clips of train, val or test. With none, all.
        views: `best` gives only the top view, so V is 1.
        frames: How many to sample evenly from a clip.
        size: The side of each frame, in pixels.
        fit: `squash` or `letterbox`.

    Raises:
        InputError: There is no such workspace, run or clip to give, or the labels are stale. From an item: none of
            its views can be read.
    """

    def __init__(
        self,
        work: PathLike,
        *,
        name: str = "main",
        split: Split | None = None,
        views: Literal["all", "best"] = "all",
        frames: int = 8,
        size: int = 224,
        fit: Literal["squash", "letterbox"] = "squash",
    ) -> None:
        _check_choice("split", split, (None, *get_args(Split)))
        _check_choice("views", views, ("all", "best"))
        _check_choice("fit", fit, ("squash", "letterbox"))
        if frames < 1 or size < 2:
            raise InputError(f"frames is {frames} and size {size}, and they must be at least 1 and 2.")
        workspace = Workspace.open(work)
        run = workspace.existing_run(name)
        make_current(workspace, run)
        self._spec, self._only_best = FrameSpec(frames, size, fit), views == "best"
        self._takes: list[_TakeItems] = []
        for outcome in outcomes(workspace, run):
            if rows := [row for row, clip in enumerate(outcome.clips) if split in (None, clip.split)]:
                self._takes.append(_TakeItems(outcome, rows))
        if not self._takes:
            raise InputError(
                f"{run.folder}: no clip{f' of the {split} split' if split else ''} is labelled or selected. "
                f"Run {command('label', workspace, run)} or {command('select', workspace, run)}."
            )
        self._firsts = np.cumsum([0, *(len(take.spans) for take in self._takes)])
        self._width = 1 if self._only_best else max(len(take.views) for take in self._takes)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __getitem__(self, index: int) -> dict[str, Any]:
        position = range(len(self))[operator.index(index)]
        which = int(np.searchsorted(self._firsts, position, side="right")) - 1
        take, row = self._takes[which], position - self._firsts[which]
        start, end = take.spans[row].tolist()
        scores = take.scores[row]
        columns = [int(np.nanargmax(scores))] if self._only_best else list(range(len(take.views)))
        frames, mask = self._decode(take, (start, end), [None if np.isnan(scores[at]) else at for at in columns])
        padding = self._width - len(columns)
        return {
            "frames": frames,
            "narration": take.narrations[row],
            "label": torch.from_numpy(np.pad(take.best[row, columns], (0, padding))).float(),
            "mask": mask,
            "scores": torch.from_numpy(np.pad(np.nan_to_num(scores[columns]), (0, padding))).float(),
            "views": [take.views[column].name for column in columns] + [""] * padding,
            "confidence": float(take.confidence[row]),
            "source": take.sources[row],
            "clip_id": clip_id(take.name, (start, end)),
            "take": take.name,
            "start": start,
            "end": end,
        }

    def _decode(self, take: "_TakeItems", span: Span, columns: list[int | None]) -> tuple[torch.Tensor, torch.Tensor]:
        spec, faults = self._spec, []
        frames = torch.zeros((self._width, spec.count, 3, spec.size, spec.size), dtype=torch.uint8)
        mask = torch.zeros(self._width, dtype=torch.bool)
        wanted = {place: take.views[column] for place, column in enumerate(columns) if column is not None}
        shared = _recorded_by_all(list(wanted.values()), span)
        for place, view in wanted.items():
            ((found,),) = clip_frames(view, [shared], [spec])
            if isinstance(found, np.ndarray):
                frames[place], mask[place] = torch.from_numpy(found).permute(0, 3, 1, 2), True
            else:
                faults.append(f"{clip_id(take.name, span)}, view {view.name}: {found.reason}")
        if not mask.any():
            raise InputError(f"no view can be read of {faults[0]}")
        for fault in faults:
            log.warning("Masked out %s", fault)
        return frames, mask


class _TakeItems:
    """What the items of one take need, in arrays: each worker of a DataLoader holds all of these."""

    def __init__(self, outcome: TakeOutcome, rows: list[int]) -> None:
        take = outcome.take
        self.name = take.name
        self.views = [view.model_copy(update={"poses": ()}) for view in take.views]
        self.spans: NDArray[np.float64] = np.array([outcome.clips[row].span for row in rows])
        self.narrations = [" ".join(outcome.clips[row].narrations) for row in rows]
        self.sources = [outcome.sources[row] for row in rows]
        self.best, self.scores, self.confidence = outcome.best[rows], outcome.scores[rows], outcome.confidence[rows]


def _recorded_by_all(views: list[View], span: Span) -> Span:
    """A camera may start or stop within a clip for which it has a score. Narrow the clip, to keep the views in step."""
    middle = sum(span) / 2
    around = [span, *(part for view in views for part in view.spans if part[0] <= middle <= part[1])]
    return max(first for first, _ in around), min(last for _, last in around)


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(map(repr, choices))}.")
