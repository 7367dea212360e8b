"""Putting a take's views and sound recordings on one clock. Its modules need SciPy, and load only if there is work."""

from langview.config.footage import ImportSettings
from langview.datasets.device_files import in_series
from langview.datasets.layouts.cards import is_on_a_card
from langview.datasets.manifest import AnalysisCache
from langview.datasets.plan import TakePlan
from langview.datasets.probing import probe_recording
from langview.records import Track, View
from langview.video.audio import is_silent


def sync_take(
    plan: TakePlan, views: list[View], cache: AnalysisCache, settings: ImportSettings, wants_speech: bool
) -> tuple[list[View], list[Track]]:
    """Give the views in step, and the take's separate recordings, the longest first."""
    devices: dict[str, Track] = {view.name: view for view in views}
    given = {view.name for view in plan.views if view.offset is not None}
    for series in in_series(plan.sounds):
        if recording := probe_recording(plan, series, cache, is_asked_for=settings.sync == "audio"):
            devices[recording.uri] = recording
            if series[0].offset is not None:
                given.add(recording.uri)
    tracks = list(devices.values())
    has_parts = any(len(view.files) > 1 or is_on_a_card(view.files[0]) for view in plan.views)
    if settings.sync == "audio" or plan.sounds or has_parts:  # otherwise sound can move nothing
        from langview.datasets.sync.placing import place  # it needs SciPy, which is slow to load

        tracks = place(plan, devices, given, cache, _sync(plan, views, settings), wants_speech)
    views = [track for track in tracks if isinstance(track, View)]
    recordings = sorted((one for one in tracks if not isinstance(one, View)), key=lambda one: (-one.duration, one.uri))
    return views, recordings


def _sync(plan: TakePlan, views: list[View], settings: ImportSettings) -> str:
    """Cameras that write cards are started by hand, one after another."""
    if settings.sync not in (None, "auto"):
        return settings.sync
    has_cards = any(view.offset is None and is_on_a_card(view.files[0]) for view in plan.views)
    return "audio" if has_cards and any(view.has_audio and not is_silent(view) for view in views) else "auto"
