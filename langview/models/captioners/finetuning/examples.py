"""What a captioner learns from: each narration of a clip, with each view that was recording."""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from langview.errors import InputError
from langview.keys import digest
from langview.parallel import thread_map
from langview.records import Span, Split, Take, View
from langview.runtime.progress import log
from langview.workspace import Workspace


@dataclass(frozen=True)
class Example:
    take: str
    view: View
    span: Span
    narration: str


class Examples:
    """The examples of one split, numbered. It holds each narration once, however many views there are."""

    def __init__(self) -> None:
        self._takes: list[tuple[str, Sequence[View], list[tuple[Span, str]]]] = []
        self._ends: list[int] = []

    def add(self, take: Take, split: Split, limit: int | None) -> None:
        clips = [clip for clip in take.clips[:limit] if clip.split == split]
        # Views that cover the same narrations stay together.
        groups: dict[tuple[tuple[Span, str], ...], list[View]] = {}
        for view in take.views:
            covered = (clip for clip in clips if view.covers(sum(clip.span) / 2))
            narrated = tuple((clip.span, text) for clip in covered for text in clip.narrations)
            groups.setdefault(narrated, []).append(view.model_copy(update={"poses": ()}))
        for narrated, views in groups.items():
            if narrated:
                self._ends.append(len(self) + len(views) * len(narrated))
                self._takes.append((take.name, views, list(narrated)))

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else 0

    def __getitem__(self, number: int) -> Example:
        group = bisect.bisect_right(self._ends, number)
        take, views, narrated = self._takes[group]
        text, view = divmod(number - (self._ends[group - 1] if group else 0), len(views))
        return Example(take, views[view], *narrated[text])

    @property
    def views(self) -> list[tuple[str, View]]:
        """Each with the name of its take."""
        return [(take, view) for take, views, _ in self._takes for view in views]

    @property
    def key(self) -> str:
        return digest([digest([view.key for view in views], narrated) for _, views, narrated in self._takes])


def frozen_examples(
    workspace: Workspace, takes: str | None, limit: int | None, refresh: bool
) -> tuple[Examples, Examples]:
    """Give the examples of the takes that were there at first: learning from a new one would change every label."""
    name = f"finetune/{digest(takes, limit)}"
    present, names = workspace.pick(takes, limit), workspace.first_names()
    first = None if refresh else workspace.frozen.peek(name)
    picked = {take: present[take] for take in names.in_order(present) if first is None or names.of(take) in first}
    train, validation = split_examples(
        zip(thread_map(workspace.take, picked, workspace.threads), picked.values(), strict=True)
    )
    if not len(train) and len(picked) < len(present):
        return frozen_examples(workspace, takes, limit, refresh=True)
    if not len(train):
        raise InputError(f"{workspace.root}: the chosen takes have no narrated clip in the train split.")
    if refresh:
        workspace.frozen.thaw(name)
    workspace.frozen.value(name, lambda: [*map(names.of, picked)])
    if len(picked) < len(present):
        log.info("Fine-tuning leaves out %d newer take(s). --refresh takes them in.", len(present) - len(picked))
    return train, validation


def split_examples(takes: Iterable[tuple[Take, int | None]]) -> tuple[Examples, Examples]:
    """Give the training and the validation examples of each take's first so many clips. Test clips are in neither."""
    train, validation = Examples(), Examples()
    for take, limit in takes:
        train.add(take, "train", limit)
        validation.add(take, "val", limit)
    return train, validation
