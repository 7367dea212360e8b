"""The other narrations that `contrast` sets against each clip's own. Once drawn, they are frozen."""

import functools
import heapq
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from langview.keys import digest
from langview.metrics.words import words
from langview.records import Clip, Take
from langview.workspace import OutputCache

NEAR_COPY = 0.8
"""Two narrations that share this much of their words say the same thing."""
# Labels depend on these and their order, so only ever add to the end.
STOCK = (
    "The person opens a door.",
    "The person cuts a piece of wood with a saw.",
    "The person washes a plate in the sink.",
    "The person ties a shoelace.",
    "The person plays the guitar.",
    "The person waters a plant in the garden.",
    "The person folds a towel.",
    "The person climbs a ladder.",
    "The person writes on a blackboard with chalk.",
    "The person brushes a horse.",
    "The person rows a boat across a lake.",
    "The person lights a candle with a match.",
    "The person shovels snow.",
    "The person wraps a present in paper.",
)
_POOL_SIZE = 4096
_MAX_DRAWS = 2048
_SCHEMA = pa.schema(
    {
        "start": pa.float64(),
        "end": pa.float64(),
        "narrations": pa.list_(pa.string()),
        "others": pa.list_(pa.string()),
    }.items()
)


class OtherNarrations:
    def __init__(self, workspace: OutputCache, count: int, source: str) -> None:
        self._workspace = workspace
        self._count = count
        self._source = source

    def of(self, take: Take) -> list[tuple[str, ...]]:
        """Give each clip's other narrations, drawing them for clips that are new."""
        if not self._count:
            return [()] * len(take.clips)
        name = f"label/others-{self._source}-{self._count}"
        stored = self._workspace.frozen.of_take(name, take.name)
        rows = [] if stored is None else stored.to_pylist()
        known = {(row["start"], row["end"], *row["narrations"]): tuple(row["others"]) for row in rows}
        new = [clip for clip in take.clips if clip.narrations and (*clip.span, *clip.narrations) not in known]
        if new:
            own = sorted({text for clip in take.clips for text in clip.narrations}) if self._source == "take" else []
            for clip in new:
                others = known[*clip.span, *clip.narrations] = draw_others(clip, own, lambda: self._pool, self._count)
                rows.append({"start": clip.start, "end": clip.end, "narrations": clip.narrations, "others": others})
            self._workspace.frozen.keep_for_take(name, take.name, pa.Table.from_pylist(rows, _SCHEMA))
        return [known.get((*clip.span, *clip.narrations), ()) for clip in take.clips]

    @functools.cached_property
    def _pool(self) -> list[str]:
        return list(self._workspace.frozen.table("label/narrations", self._sample)["text"].to_pylist())

    def _sample(self) -> pa.Table:
        """Sample the dataset's distinct narrations by their hashes, so that the order of takes does not matter."""
        kept: list[tuple[str, str]] = []
        for take in self._workspace.takes():
            found = {(digest(text), text) for clip in take.clips for text in clip.narrations}
            if len(kept) < _POOL_SIZE or min(found, default=kept[-1]) < kept[-1]:
                kept = heapq.nsmallest(_POOL_SIZE, found.union(kept))
        return pa.table({"text": pa.array([text for _, text in kept], pa.string())})


def draw_others(clip: Clip, own: Sequence[str], borrow: Callable[[], Sequence[str]], count: int) -> tuple[str, ...]:
    """Draw up to `count` narrations from `own`, then borrowed ones, and never a near-copy of the clip's.

    A larger count draws the same ones first, so raising it reuses what the model has answered.
    """
    generator = random.Random(f"{clip.span}{clip.narrations}")
    true = [_word_set(text) for text in clip.narrations]
    others: list[str] = []
    sources: list[Callable[[], Sequence[str]]] = [lambda: own, borrow]
    for source in sources:
        for text in itertools.islice(_shuffled(source(), generator), _MAX_DRAWS):
            if text not in others and not _copies_any(text, true):
                others.append(text)
                if len(others) == count:
                    return tuple(others)
    return tuple(others)


def stock_others(clip: Clip, drawn: Sequence[str], count: int) -> tuple[str, ...]:
    """Give the first `count` stock narrations that are neither `drawn` already nor a near-copy of the clip's."""
    true = [_word_set(text) for text in clip.narrations]
    usable = (text for text in STOCK if text not in drawn and not _copies_any(text, true))
    return tuple(itertools.islice(usable, count if true else 0))


def _shuffled(texts: Sequence[str], generator: random.Random) -> Iterator[str]:
    """Shuffle lazily: drawing six of a long take's narrations must not cost as much as drawing all."""
    moved: dict[int, int] = {}
    for position in range(len(texts)):
        pick = position + int(generator.random() * (len(texts) - position))
        yield texts[moved.get(pick, pick)]
        moved[pick] = moved.get(position, position)


@functools.lru_cache(maxsize=1 << 13)
def _word_set(text: str) -> frozenset[str]:
    return frozenset(words(text))


def _copies_any(text: str, true: Sequence[frozenset[str]]) -> bool:
    return any(_is_near_copy(_word_set(text), mine) for mine in true)


def _is_near_copy(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= NEAR_COPY * len(one | other)
