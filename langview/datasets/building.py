"""From a plan to a take: its views in step, its clips and its poses."""

import bisect
from collections.abc import Sequence

from langview.config import Settings
from langview.config.footage import ImportSettings
from langview.datasets import limits
from langview.datasets.clips import in_windows, is_within, mean_gap, narrated_clips, window_clips
from langview.datasets.manifest import AnalysisCache
from langview.datasets.plan import TakePlan, TakeSplit, ViewPlan
from langview.datasets.probing import probe_view
from langview.datasets.refusals import read_checked
from langview.datasets.splits import with_split
from langview.datasets.sync import sync_take
from langview.errors import InputError
from langview.io import Location
from langview.records import Clip, Pose, Problem, Take, View
from langview.video.probe import holds_only_sound

_POSE_REACH_SECONDS = 0.5

FROZEN_ALPHA = "import/alpha"


def read_one_take(
    location: Location, settings: Settings, cache: AnalysisCache | None = None, *, narrations: bool = True
) -> tuple[Take, list[Problem]]:
    """Read a take as `import` would, with what was skipped. The take is its own dataset, so alpha is its first beta.

    Without `narrations` its file of them is ignored, so that the clips are those of its speech, if that is transcribed.
    """
    _, plans = read_checked(location, settings.import_)
    if len(plans) > 1:
        advice = f"Name one, such as {location / plans[0].name}."
        if not (location / plans[0].name).is_dir():
            advice = "Import it, and cut the workspace."
        elif not any(plan.narrations for plan in plans):
            advice += f" If these are the cameras of one take, put its narrations, or one of its videos, in {location}."
        raise InputError(f"{location}: this holds {len(plans):,} takes. {advice}")
    (plan,), cache = plans, cache or AnalysisCache()
    check_limits(plan)
    if plan.fault:
        raise plan.fault
    if not narrations:
        plan.narrations = []
    alpha = mean_gap(plan.narrations)
    if alpha and cache.frozen:
        alpha = cache.frozen.value(FROZEN_ALPHA, lambda: alpha)
    take = build_take(plan, probe_take(plan, cache), cache, settings.import_, alpha, "train")
    if take is None:
        raise InputError(plan.problems[0].reason)
    return take, plan.problems


def check_limits(plan: TakePlan) -> None:
    """Mark a plan as faulty if it passes a limit, before any of its videos is opened."""
    for count, limit, what in (
        (len(plan.views), limits.VIEWS_PER_TAKE, "views"),
        (len(plan.narrations), limits.NARRATIONS_PER_TAKE, "narrations"),
    ):
        if count > limit and not plan.fault:
            plan.fault = InputError(f"{plan.origin}: the take has {count:,} {what}, and the limit is {limit:,}.")


def probe_take(plan: TakePlan, cache: AnalysisCache) -> list[View]:
    """Open a take's videos. This mostly waits, so many takes may do it at once."""
    views = [view for view in (probe_view(plan, planned, cache) for planned in plan.views) if view]
    reclassify_sounds(plan, views)
    return views


def reclassify_sounds(plan: TakePlan, views: Sequence[View]) -> None:
    """Make recordings of the planned views that hold only sound, as phones and browsers write .mp4, .3gp and .webm."""
    found = {view.name for view in views}
    for planned in [one for one in plan.views if views and one.name not in found and not (one.frame_rate or one.spans)]:
        if all(map(holds_only_sound, planned.files)):
            plan.views.remove(planned)
            plan.problems = [problem for problem in plan.problems if problem.view != planned.name]
            for index, file in enumerate(planned.files):
                plan.sounds.append(ViewPlan(file.stem, (file,), offset=None if index else planned.offset))


def build_take(
    plan: TakePlan,
    views: list[View],
    cache: AnalysisCache,
    settings: ImportSettings,
    alpha: float | None,
    split: TakeSplit,
) -> Take | None:
    """Give the take, or None where nothing of it can be used. Its problems go into the plan."""
    if not views:
        return None
    narrations = plan.narrations
    wants_speech = bool(settings.transcribe) and not any(narration.text for narration in narrations)
    views, recordings = sync_take(plan, views, cache, settings, wants_speech)
    if wants_speech:
        from langview.datasets.transcribe import transcribe_take  # it needs SciPy, which is slow to load

        narrations = transcribe_take(plan, views, recordings, cache, settings)
    if not any(view.placed for view in views):
        return None
    duration = max(view.span[1] for view in views if view.placed)
    if not 0 < duration <= limits.TAKE_SECONDS:
        plan.note(f"the take ends at {duration:,.2f} s, and must end between 0 and {limits.TAKE_SECONDS:,} s.")
        return None
    if late := [narration.start for narration in narrations if not is_within(narration, duration)]:
        plan.note(
            f"{plan.origin}: {len(late):,} of {len(narrations):,} narrations begin after the take ends "
            f"({duration:.2f} s), the first at {min(late):g} s."
        )
    if settings.split_whole_takes is not False and not wants_speech:
        narrations = in_windows(narrations, duration, settings.window_seconds)
    clips = narrated_clips(narrations, alpha, duration) or window_clips(duration, settings.window_seconds)
    poses = plan.poses()
    for view in views:
        _note_clips_lacked(plan, view, clips)
    return Take(
        name=plan.name,
        views=tuple(
            view.model_copy(update={"poses": _per_clip(poses[view.name], clips)}) if view.name in poses else view
            for view in views
        ),
        clips=with_split(clips, split),
        steps=tuple(plan.steps),
        best_exo=plan.best_exo,
        sound=recordings[0] if recordings else None,
        other_sounds=tuple(recordings[1:]),
        episode=plan.episode,
    )


def _note_clips_lacked(plan: TakePlan, view: View, clips: Sequence[Clip]) -> None:
    spans = view.spans
    middles = ((clip.start + clip.end) / 2 for clip in clips)
    lacked = sum(not any(first <= middle <= last + 1e-6 for first, last in spans) for middle in middles)
    if lacked and view.placed:
        ran = "runs only " + " and ".join(f"from {first:.2f} s to {last:.2f} s" for first, last in spans)
        if len(spans) == 1 and spans[0][0] <= 0:
            ran = f"stops at {spans[0][1]:.2f} s"
        plan.note(f"{view.uri}: the camera {ran}, so it lacks {lacked:,} of {len(clips):,} clips.", view.name)


def _per_clip(poses: tuple[Pose, ...], clips: Sequence[Clip]) -> tuple[Pose, ...]:
    """Keep a moving camera's pose at the middle of each clip, where one is known in the clip or close by."""
    if not poses or poses[0].reach is None:
        return poses
    times = [pose.time for pose in poses]
    kept = []
    for clip in clips:
        middle, half = (clip.start + clip.end) / 2, (clip.end - clip.start) / 2
        index = bisect.bisect(times, middle)
        distance, nearest = min((abs(times[i] - middle), i) for i in (max(index - 1, 0), min(index, len(times) - 1)))
        if distance <= max(half, _POSE_REACH_SECONDS):
            kept.append(poses[nearest].model_copy(update={"time": middle, "reach": half + 1e-6}))
    return tuple(sorted(kept, key=lambda pose: pose.time))
