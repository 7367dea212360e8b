"""The ways in which footage lies on disk. Each module has `recognises` and `read`."""

from collections.abc import Collection
from typing import Protocol

from langview.config.footage import ImportSettings
from langview.datasets.layouts import described, ego_exo4d, folders, lemma
from langview.datasets.layouts.listing import Listing
from langview.datasets.plan import TakePlan
from langview.errors import InputError
from langview.io import Location


class Layout(Protocol):
    def recognises(self, source: Listing) -> bool: ...

    def read(self, source: Listing, settings: ImportSettings) -> list[TakePlan]: ...


LAYOUTS: dict[str, Layout] = {"tables": described, "Ego-Exo4D": ego_exo4d, "LEMMA": lemma, "folder": folders}
"""The first that recognises a source reads it."""


def read_source(
    source: Location, settings: ImportSettings, ignored: Collection[Location] = ()
) -> tuple[str, list[TakePlan]]:
    """Give the name of a source's layout, and its takes by name. No video is opened, but to tell a table's unit."""
    listing = Listing.of_source(source, ignored)
    name, layout = next(item for item in LAYOUTS.items() if item[1].recognises(listing))
    plans = layout.read(listing, settings)
    if not plans:
        raise InputError(f"{source}: no take was found. A take is a folder with a video for each view.")
    return name, sorted(plans, key=lambda plan: plan.name)
