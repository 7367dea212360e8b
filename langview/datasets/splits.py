"""Which takes train, validate and test. A split follows the footage, and some narrated takes always test."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import get_args

from langview.datasets.manifest import ImportManifest
from langview.datasets.matching import Files, StoredTake
from langview.datasets.plan import TakePlan, TakeSplit
from langview.keys import digest
from langview.records import Clip, Split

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


def settle_splits(
    plans: Collection[TakePlan],
    files: Mapping[str, Files],
    stored: Mapping[str, StoredTake],
    manifest: ImportManifest,
    *,
    transcribes: bool,
    may_take_validation: bool,
) -> dict[str, TakeSplit]:
    """Give each plan's split, and note in the manifest those that are not the dataset's own.

    `files` has the videos of the plans that are new to the workspace and have no split of their own.
    """
    splits = {name: take.split for name, take in stored.items()}
    narrated = {name for name, take in stored.items() if take.narrated}
    narrated |= {plan.name for plan in plans if transcribes or any(item.text for item in plan.narrations)}
    inherited = _inherited(files, stored, manifest)
    for plan in plans:
        kept = splits.get(plan.name)
        assigned = manifest.entry(plan.name).split
        if kept == "train" and assigned == "within":  # a take of one clip has no last fifth
            kept = assigned
        if split := plan.split or inherited.get(plan.name) or kept or assigned:
            splits[plan.name] = split

    uses = Counter(file for own in files.values() for file in own)
    copies = {name for name, own in files.items() if any(uses[file] > 1 for file in own)}
    names = {*splits, *(plan.name for plan in plans)}
    # Only narrated takes can validate or test a selector, so they are split apart from the rest.
    for group in (names & narrated, names - narrated):
        known = {name: splits[name] for name in group if name in splits}
        if narrated and not group & narrated and len(group) < FEWEST_TAKES_TO_SPLIT:
            splits |= dict.fromkeys(group - set(known), "train")
        else:
            splits |= assign_splits(group - set(known), known, len(names), copies)
    for plan in plans:
        if not plan.split:
            manifest.update(plan.name, split=splits[plan.name])

    given = {plan.name: plan.split for plan in plans if plan.split in ("train", "val")}
    # Without its entry, a held-out take is known by being stored in another split than the dataset's.
    held = {
        name
        for name, split in given.items()
        if manifest.entry(name).held_out_of == split
        or (name in stored and stored[name].split == "test" and manifest.entry(name).source is None)
    }
    if any(splits[name] == "test" for name in narrated):
        held = set()
    else:
        used = {name for name in given if name in stored or manifest.has_cache(name)}
        free = {name for name in given if name not in used or (may_take_validation and given[name] == "val")}
        held |= hold_out({name: splits[name] for name in narrated}, held, free)
    for name in (plan.name for plan in plans):
        manifest.update(name, held_out_of=given[name] if name in held else None)
    return splits | dict.fromkeys(held, "test")


def _inherited(
    files: Mapping[str, Files], stored: Mapping[str, StoredTake], manifest: ImportManifest
) -> dict[str, TakeSplit]:
    """Give a new take the split in which the workspace has, or once had, any of its videos."""
    splits = defaultdict(set)
    for entry in manifest.entries.values():
        for file, split in entry.earlier.items():
            splits[file].add(split)
    for take in stored.values():
        for file in take.files:
            splits[file].add(take.split)
    # A video that most takes have, such as a title, says nothing about any of them.
    uses = Counter(file for own in (*files.values(), *(take.files for take in stored.values())) for file in own)
    most = max(2, (len(files) + len(stored)) // 2)
    found = {
        name: {split for file in own if uses[file] <= most for split in splits.get(file, ())}
        for name, own in files.items()
    }
    order: list[TakeSplit] = ["train", "within", "val", "test"]  # what was trained on must not test
    return {name: min(seen, key=order.index) for name, seen in found.items() if seen}
