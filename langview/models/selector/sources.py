"""Finding a selector by what a user calls it, and knowing which one a run's selections follow."""

import os
import re
from dataclasses import dataclass

from pydantic import ValidationError

from langview.errors import InputError
from langview.io import Location, PathLike
from langview.io.pretrained import hub
from langview.models.selector.card import CARD, Card, card_of, read_card
from langview.models.selector.ready import READY, ReadyCard
from langview.records import Record
from langview.training.cards import WEIGHTS
from langview.workspace import OutputCache, Run, Workspace
from langview.workspace.files import damaged

OWN = "own"
_APPLIED = "applied"
_ON_THE_HUB = re.compile(r"(?P<scheme>hf://)?(?!datasets/)(?P<repository>\w[\w.-]*/[\w.-]+)(@(?P<revision>.+))?")


@dataclass(frozen=True)
class SelectorSource:
    """A selector that is yet to be loaded."""

    origin: str
    """`ready`, `own` for a run's own, or where it came from."""
    card: Card | ReadyCard
    folder: Location | None = None
    """None for the ready one."""

    @classmethod
    def ready(cls, workspace: OutputCache, encoder: str | None) -> "SelectorSource":
        return cls(READY, ReadyCard.pin(workspace, encoder))

    @property
    def key(self) -> str:
        return self.card.key

    @property
    def title(self) -> str:
        return title_of(self.origin)

    @property
    def own_card(self) -> Card | None:
        """Its card, if the run that has it in use trained it."""
        return None if self.origin != OWN or isinstance(self.card, ReadyCard) else self.card

    def kept_in(self, workspace: Workspace) -> "SelectorSource":
        """Copy it into a workspace, where every node can read it, and where it outlasts its origin."""
        if self.folder is None or isinstance(self.card, ReadyCard):
            return self
        copy = _copy_in(workspace, self.key)
        if Card.read_whole(copy) != self.card:
            weights = self.card.read_weights(self.folder)
            with self.card.replacing(copy):
                (copy / WEIGHTS).write_bytes(weights)
        return SelectorSource(self.origin, self.card, copy)


def title_of(origin: str) -> str:
    return {READY: "the ready selector", OWN: "the run's own selector"}.get(origin, f"the selector of {origin}")


def names_the_ready_one(model: PathLike) -> bool:
    """A folder of that name is meant by `./ready`."""
    return isinstance(model, str) and model.lower() == READY


def place_of(model: PathLike) -> Location:
    """Give the folder that a name means. What is on the Hub is downloaded, unless this machine has it."""
    if (on_the_hub := _hub_name(model)) is None:
        return Location.of(model)
    place = Location.of(hub.download_files(on_the_hub["repository"], on_the_hub["revision"], [CARD, WEIGHTS]))
    if not (place / CARD).exists():
        raise InputError(f"{model}: this repository of the Hugging Face Hub holds no selector, for it has no {CARD}.")
    return place


def find_selector(model: PathLike, name: str) -> SelectorSource:
    """Find the trained selector in a selector's folder, a run's, a workspace's run `name`, or on the Hub."""
    place = place_of(model)
    for folder in place, place / "selector":
        if card := read_card(folder):
            return SelectorSource(lasting_name(model), card, folder)
    if not Workspace.is_at(place):
        raise InputError(f"{place}: this is neither a workspace nor a selector's folder, which has {CARD}.")
    run = Workspace.open(place).run(name)
    return SelectorSource(place.uri if name == "main" else run.folder.uri, card_of(run), run.selector)


def find_selector_for(run: Run, model: PathLike, *, other: bool = False) -> SelectorSource:
    """Find a selector for a run. Of a workspace, that of its run of the same name, or else that of `main`.

    With `other`, the run's own is passed over.
    """
    namesake = None if _hub_name(model) else Workspace(Location.of(model)).run(run.name)
    fits = namesake and (namesake.selector / CARD).exists() and not (other and namesake.folder == run.folder)
    return find_selector(model, run.name if fits else "main")


def lasting_name(model: PathLike) -> str:
    """Give a name that means the same from any working directory."""
    return str(model) if names_the_ready_one(model) or _hub_name(model) else Location.of(model).uri


def _hub_name(model: PathLike) -> re.Match[str] | None:
    """`user/name` is on the Hub unless there is a folder `user`, so that a mistyped path is not sent there."""
    found = _ON_THE_HUB.fullmatch(model) if isinstance(model, str) else None
    return found if found and (found["scheme"] or not os.path.exists(found["repository"].split("/")[0])) else None


class _Applied(Record):
    origin: str
    key: str
    ready: ReadyCard | None
    beside: str | None
    """The key of the run's own selector at the time. One that is trained later takes over."""


def selector_in_use(run: Run) -> SelectorSource | None:
    """Give the selector that a run's selections should follow: the one last applied, unless one was trained since."""
    own, stored = read_card(run.selector), run.settings(_APPLIED)
    try:
        applied = _Applied.model_validate(stored) if stored else None
    except ValidationError as error:
        raise damaged(run.folder / f"{_APPLIED}.json") from error
    if applied is None or applied.beside != (own.key if own else None):
        return SelectorSource(OWN, own, run.selector) if own else None
    if applied.ready:
        return SelectorSource(READY, applied.ready)
    copy = _copy_in(Workspace.of(run), applied.key)
    card = read_card(copy)
    return SelectorSource(applied.origin, card, copy) if card else None


def default_selector(workspace: Workspace, run: Run, encoder: str | None) -> SelectorSource:
    """Give the selector for a call that names none: the run's own, or the one that it was given, or the ready one."""
    if own := read_card(run.selector):
        return SelectorSource(OWN, own, run.selector)
    used = selector_in_use(run)
    return used if used and used.origin != READY else SelectorSource.ready(workspace, encoder)


def put_in_use(run: Run, source: SelectorSource) -> None:
    """`source` is the run's own, the ready one, or kept in the run's workspace."""
    own = read_card(run.selector)
    if own and own.key == source.key:
        (run.folder / f"{_APPLIED}.json").delete()
        return
    ready = source.card if isinstance(source.card, ReadyCard) else None
    applied = _Applied(origin=source.origin, key=source.key, ready=ready, beside=own.key if own else None)
    run.save_settings(_APPLIED, applied.model_dump(mode="json"))


def _copy_in(workspace: Workspace, key: str) -> Location:
    """The key comes from a card, which may be anybody's, so it is kept from naming another folder."""
    return workspace.root / "selectors" / re.sub(r"\W", "_", key)
