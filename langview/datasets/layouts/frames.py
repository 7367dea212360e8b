"""Folders of frames as the views of a take. Pictures have no rate of their own, so it must be stated."""

import contextlib
import dataclasses

from langview.datasets.layouts.listing import Listing
from langview.datasets.plan import TakePlan
from langview.errors import InputError
from langview.io import Location
from langview.records import Numbering
from langview.video.footage import Unreadable, numbered_frames
from langview.video.frame_folder import is_frame, numbering_of, shows_a_camera


class NoRate(InputError):
    @classmethod
    def of(cls, folder: Location, other_way: str) -> "NoRate":
        return cls(f"{folder}: frames need their rate. Give it as in `--set import.fps=30`, or {other_way}.")


def holds_frames(listing: Listing) -> bool:
    return shows_a_camera(listing.folder) and sum(map(is_frame, listing.files)) > 1


def frames_of(camera: Listing) -> Listing | None:
    """Find a camera's frames in its folder, or in the one sub-folder that has any, as in `left/rgb`."""
    if holds_frames(camera):
        return camera
    inner = [listing for listing in map(Listing, camera.folders) if holds_frames(listing)]
    return inner[0] if len(inner) == 1 and shows_a_camera(camera.folder) else None


def number_frames(plan: TakePlan) -> None:
    """Say which picture is the first of each folder.

    Cameras whose numbers overlap count together, so that one that lost its first frames stays in step. Only 0 and 1
    are both a start.
    """
    own: dict[int, tuple[Numbering, int]] = {}
    for index, view in enumerate(plan.views):
        if view.is_folder:
            with contextlib.suppress(Unreadable):  # probing names it
                frames = numbered_frames(view.files[0])
                own[index] = numbering_of(frames), max(frames)
    for index, (numbering, _) in own.items():
        view, first, step = plan.views[index], numbering.first, numbering.step
        if step and first > 1 and view.offset is None:
            first = min(
                other.first
                for at, (other, last) in own.items()
                if (other.step, plan.views[at].frame_rate) == (step, view.frame_rate)
                and numbering.first in range(other.first, last + 1, step)
            )
        plan.views[index] = dataclasses.replace(view, numbering=Numbering(first=first, step=step))
