"""A take's rough length, before it is built."""

import contextlib

from langview.datasets.plan import TakePlan
from langview.io import Location
from langview.video.container import Unreadable, blaming_the_file
from langview.video.probe import probe_video


def longest_view(plan: TakePlan) -> float:
    """Give the seconds of footage in the longest view. A file that cannot be read is named later, by probing."""
    return max((sum(map(_seconds, view.files)) for view in plan.views), default=0.0)


def _seconds(file: Location) -> float:
    with contextlib.suppress(Unreadable), blaming_the_file(file):
        facts = probe_video(file)
        return facts.promised or facts.duration
    return 0.0
