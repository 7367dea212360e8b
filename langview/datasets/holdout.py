"""Settling the split of every take of a source, so that it follows the footage and some narrated takes test."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from langview.datasets.ledger import Ledger
from langview.datasets.matching import Files, StoredTake
from langview.datasets.plan import TakePlan
from langview.datasets.splits import FEWEST_TAKES_TO_SPLIT, TakeSplit, assign_splits, hold_out


def settle_splits(
    plans: Collection[TakePlan],
    files: Mapping[str, Files],
    stored: Mapping[str, StoredTake],
    ledger: Ledger,
    *,
    transcribes: bool,
    may_take_validation: bool,
) -> dict[str, TakeSplit]:
    """Give each plan's split, and note in the ledger those that are not the dataset's own.

    `files` has the videos of the plans that are new to the workspace and have no split of their own.
    """
    splits = {name: take.split for name, take in stored.items()}
    narrated = {name for name, take in stored.items() if take.narrated}
    narrated |= {plan.name for plan in plans if transcribes or any(item.text for item in plan.narrations)}
    inherited = _inherited(files, stored, ledger)
    for plan in plans:
        kept = splits.get(plan.name)
        assigned = ledger.entry(plan.name).split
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
            ledger.update(plan.name, split=splits[plan.name])

    given = {plan.name: plan.split for plan in plans if plan.split in ("train", "val")}
    # Without its entry, a held-out take is known by being stored in another split than the dataset's.
    held = {
        name
        for name, split in given.items()
        if ledger.entry(name).held_out_of == split
        or (name in stored and stored[name].split == "test" and ledger.entry(name).source is None)
    }
    if any(splits[name] == "test" for name in narrated):
        held = set()
    else:
        used = {name for name in given if name in stored or ledger.has_memo(name)}
        free = {name for name in given if name not in used or (may_take_validation and given[name] == "val")}
        held |= hold_out({name: splits[name] for name in narrated}, held, free)
    for name in (plan.name for plan in plans):
        ledger.update(name, held_out_of=given[name] if name in held else None)
    return splits | dict.fromkeys(held, "test")


def _inherited(files: Mapping[str, Files], stored: Mapping[str, StoredTake], ledger: Ledger) -> dict[str, TakeSplit]:
    """Give a new take the split in which the workspace has, or once had, any of its videos."""
    splits = defaultdict(set)
    for entry in ledger.entries.values():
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
