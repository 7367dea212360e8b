"""The ways in which footage lies on disk, and telling which of them a source has."""

from collections import Counter
from collections.abc import Collection

from langview.config.footage import ImportSettings
from langview.datasets.layouts.listing import Layout, Listing
from langview.datasets.layouts.shards import expand_braces, folder_of_shards, names_shards
from langview.datasets.plan import TakePlan
from langview.errors import InputError
from langview.io import Location
from langview.io.stores import forget_listings
from langview.keys import digest
from langview.registry import Registry
from langview.runtime.progress import log
from langview.workspace import Workspace

_ANY_SOURCE, _SHARDS = "folder", "WebDataset"

LAYOUTS: Registry[Layout] = Registry(
    "layout",
    Layout,
    {
        "tables": "langview.datasets.layouts.described:Tables",
        "LeRobot": "langview.datasets.layouts.lerobot:LeRobot",
        "Ego-Exo4D": "langview.datasets.layouts.ego_exo4d:EgoExo4D",
        "LEMMA": "langview.datasets.layouts.lemma:Lemma",
        "Assembly101": "langview.datasets.layouts.assembly101:Assembly101",
        _SHARDS: "langview.datasets.layouts.webdataset:WebDataset",
        _ANY_SOURCE: "langview.datasets.layouts.folders:Folders",
    },
)


def read_source(
    source: Location, settings: ImportSettings, ignored: Collection[Location] = ()
) -> tuple[str, list[TakePlan]]:
    """Give the name of a source's layout, and its takes by name. No video is opened, but to tell a table's unit."""
    forget_listings()
    named = None if settings.layout == "auto" else settings.layout
    if names_shards(source):
        listing, named = Listing(folder_of_shards(source), only=expand_braces(source)), named or _SHARDS
    else:
        listing = Listing.of_source(source, ignored)
    name = LAYOUTS.spelling(named) or named if named else _recognised(listing)
    plans = LAYOUTS.get(name)(settings).read(listing)
    if not plans:
        advice = "A take is a folder with a video for each view" if name == _ANY_SOURCE else "--layout names another"
        raise InputError(f"{source}: no take was found in the layout {name}. {advice}.")
    for take, count in Counter(plan.name for plan in plans).items():
        if count > 1:
            raise InputError(f"{source}: in the layout {name}, {count} takes are named {take!r}.")
    return name, sorted(plans, key=lambda plan: plan.name)


def with_last_layout(workspace: Workspace, source: Location, settings: ImportSettings) -> ImportSettings:
    """Read a source as it was last read, so that a forgotten flag changes no take."""
    last = workspace.frozen.peek(_layout_note(source)) if Workspace.is_at(workspace.root) else None
    if last is None or settings.layout not in (None, last["layout"]):
        return settings
    log.info("The layout is %s, as in the last import of this source.", last["layout"] or "auto")
    return settings.model_copy(update={"layout": last["layout"], "options": last["options"] | settings.options})


def remember_layout(workspace: Workspace, source: Location, settings: ImportSettings) -> None:
    name, now = _layout_note(source), {"layout": settings.layout, "options": settings.options}
    if (workspace.frozen.peek(name) or {"layout": None, "options": {}}) != now:
        workspace.frozen.thaw(name)
        workspace.frozen.value(name, lambda: now)


def _layout_note(source: Location) -> str:
    return f"import/layouts/{digest(source.uri)}"


def _recognised(listing: Listing) -> str:
    """Ask ours first and then the installed ones, of which a broken one must not stop every import."""
    for name in LAYOUTS.names():
        try:
            layout = LAYOUTS.get(name)
        except InputError as error:
            log.warning("%s", error)
            continue
        if layout.recognises(listing):
            return name
    return _ANY_SOURCE
