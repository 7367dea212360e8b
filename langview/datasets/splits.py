"""Which takes train, validate and test."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, TypeAlias, get_args

from langview.keys import digest
from langview.records import Clip, Split

TakeSplit: TypeAlias = Split | Literal["within"]
"""`within` is for a take whose last fifth validates, and whose other clips train."""

FEWEST_TAKES_TO_SPLIT = 5
_NAMES: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def parse_split(value: object) -> Split:
    try:
        return _NAMES[str(value).strip().casefold()]
    except KeyError:
        raise ValueError("is not train, val or test") from None


def assign_splits(
    new: Collection[str], known: Mapping[str, TakeSplit], takes: int = 0, copies: Collection[str] = ()
) -> dict[str, TakeSplit]:
    """Give each new take a split, so that the whole comes nearest to 80% train, 10% val and 10% test.

    `takes` counts the whole dataset, where these are only a part of it. `copies` share footage, and train if they can.
    """
    total = len(known) + len(new)
    counts = Counter(known.values())
    if max(total, takes) < FEWEST_TAKES_TO_SPLIT or total < len(get_args(Split)):
        return dict.fromkeys(new, "train" if counts["val"] else "within")
    share = max(1, round(total / 10))
    held_out: list[TakeSplit] = ["val"] * (share - counts["val"] - counts["within"])
    held_out += ["test"] * (share - counts["test"])
    # The first take trains, so that a trial with --limit has something to learn from.
    first = min([*new, *known])
    order = sorted(set(new) - {first}, key=lambda name: (name in copies, digest(name)))
    assigned: dict[str, TakeSplit] = dict.fromkeys(new, "train")
    return assigned | dict(zip(order, held_out, strict=False))


def hold_out(splits: Mapping[str, TakeSplit], held: Collection[str], free: Collection[str]) -> set[str]:
    """Choose more test takes among the `free` ones, for a dataset that has none of its own.

    They make up half of its validation takes, or where it has fewer than two, a tenth of all its takes.
    """
    pool = [name for name, split in splits.items() if split == "val"]
    wanted = len(pool) // 2
    if not wanted and len(splits) >= FEWEST_TAKES_TO_SPLIT:
        pool = sorted(name for name, split in splits.items() if split == "train")[1:]
        wanted = max(1, round(len(splits) / 10))
    candidates = sorted((name for name in pool if name in free and name not in held), key=digest)
    return set(candidates[: max(0, wanted - len(held))])


def with_split(clips: Sequence[Clip], split: TakeSplit) -> tuple[Clip, ...]:
    if split != "within":
        return tuple(clip.model_copy(update={"split": split}) for clip in clips)
    training = max(1, len(clips) - max(1, round(len(clips) / 5)))
    return with_split(clips[:training], "train") + with_split(clips[training:], "val")
