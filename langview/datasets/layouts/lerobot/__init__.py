"""LeRobot v2.0, v2.1 and v3.0. See docs/lerobot.md."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from langview.config.section import Section
from langview.datasets import limits
from langview.datasets.layouts.lerobot.files import (
    INFO,
    LANGUAGE,
    Camera,
    Damage,
    Frames,
    Info,
    read_episodes,
    read_frames,
    read_texts,
    whole_number,
)
from langview.datasets.layouts.listing import Layout, Listing
from langview.datasets.plan import Narration, TakePlan, ViewPlan
from langview.datasets.readers.values import tidy
from langview.errors import InputError
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Episode, Span, Step
from langview.runtime.progress import log
from langview.video.footage import Unreadable

_Row = dict[str, Any]
_WRONG_VALUE = (AttributeError, KeyError, TypeError, ValueError)


class LeRobot(Layout):
    class Options(Section):
        cameras: tuple[str, ...] | None = None
        """The cameras to use, by name or key. Unset, all but depth."""
        worn: tuple[str, ...] | None = None
        """The cameras that move with the robot's hand. Unset, their names tell."""
        prefix: str = ""
        """Put before each take's name, so that one workspace can hold several datasets."""

    @classmethod
    def recognises(cls, source: Listing) -> bool:
        return source.folder / "meta" in source.folders and (source.folder / INFO).is_file()

    def read(self, source: Listing) -> list[TakePlan]:
        info = Info(source.folder)
        cameras = _named(self.options.cameras, info, [camera for camera in info.cameras if not camera.is_depth])
        if not cameras:
            raise InputError(f"{info.file}: the dataset has no camera{', but for depth' if info.cameras else ''}.")
        if self.options.cameras is None and (depth := [camera.name for camera in info.cameras if camera.is_depth]):
            log.info("Left out as depth: %s.", ", ".join(depth))
        worn = _named(self.options.worn, info, [camera for camera in cameras if camera.seems_worn])
        return _Reader(info, cameras, worn, self.options.prefix).plans()


def _named(names: Sequence[str] | None, info: Info, otherwise: list[Camera]) -> list[Camera]:
    if names is None:
        return otherwise
    if unknown := set(names) - {name for camera in info.cameras for name in (camera.key, camera.name)}:
        known = ", ".join(camera.name for camera in info.cameras)
        raise InputError(f"{info.file}: there is no camera {min(unknown)!r}. The cameras are {known}.")
    return [camera for camera in info.cameras if camera.key in names or camera.name in names]


class _Reader:
    def __init__(self, info: Info, cameras: list[Camera], worn: list[Camera], prefix: str) -> None:
        self._info, self._cameras, self._worn, self._prefix = info, cameras, worn, prefix
        self._keys = tuple((camera.name, camera.key) for camera in cameras)
        self._texts = functools.cache(functools.partial(read_texts, info))
        self._text = functools.lru_cache(maxsize=4096)(tidy)
        has_pictures = not all(camera.is_video for camera in cameras)
        self._needs_frames = has_pictures or bool({LANGUAGE, "subtask_index"} & info.features.keys())

    def plans(self) -> list[TakePlan]:
        """A data file is opened only if the list of episodes leaves something open, and then once."""
        plans: dict[str, TakePlan] = {}
        waiting: defaultdict[Location, list[tuple[TakePlan, _Row]]] = defaultdict(list)
        for count, (file, row) in enumerate(read_episodes(self._info), 1):
            try:
                if not isinstance(row, Damage):
                    name = f"{self._prefix}episode_{whole_number(row, 'episode_index'):06d}"
            except ValueError as error:
                row = Damage(f"{file.name}, row {count}", f"{file}: {error}.")
            if isinstance(row, Damage):
                plans[row.place] = TakePlan(row.place, file)
                plans[row.place].skip(row.reason, holds_takes=True)
            elif name in plans:
                plans[name].skip(f"{file}: the episode is listed twice.")
            else:
                plans[name] = plan = TakePlan(name, file)
                if not self._needs_frames and isinstance(tasks := row.get("tasks"), list) and len(tasks) == 1:
                    self._fill(plan, row, None)
                    continue
                try:
                    waiting[self._info.data_file(row)].append((plan, row))
                except ValueError as error:
                    plan.skip(f"{file}: {error}.")
        for _ in thread_map(lambda item: self._fill_from_data(*item), waiting.items(), self._info.root.threads):
            pass
        return list(plans.values())

    def _fill_from_data(self, file: Location, episodes: list[tuple[TakePlan, _Row]]) -> None:
        cause = "the file has no frame of this episode"
        try:
            found = read_frames(file, None if self._info.is_packed else int(episodes[0][1]["episode_index"]))
        except (Unreadable, UnicodeError) as error:
            found, cause = {}, str(error)
        for plan, row in episodes:
            if not (frames := found.get(row["episode_index"])):
                plan.skip(f"{file}: {cause}.")
            elif not plan.is_damaged:
                self._fill(plan, row, frames)

    def _fill(self, plan: TakePlan, row: _Row, frames: Frames | None) -> None:
        try:
            number, length = int(row["episode_index"]), whole_number(row, "length")
            if not length:
                raise ValueError("the episode has no frames")
            plan.episode = Episode(number=number, frames=length, fps=self._info.fps, cameras=self._keys)
            plan.split = self._info.split_of(number)
            plan.views = [self._view(camera, row, frames) for camera in self._cameras]
            subtasks, seconds = self._subtasks(row, frames), length / self._info.fps
            plan.narrations = subtasks or self._tasks(row, frames)
            plan.steps = [
                Step(start=each.start, end=round(min(each.end or 0, seconds), 6), text=each.text)
                for each in subtasks
                if each.start < seconds
            ]
        except Unreadable as error:
            plan.skip(str(error))
        except _WRONG_VALUE as error:
            cause = (
                error if isinstance(error, ValueError) else "its tasks or subtasks are not laid out as LeRobot's are"
            )
            plan.skip(f"{plan.origin}: {cause}.")

    def _view(self, camera: Camera, row: _Row, frames: Frames | None) -> ViewPlan:
        is_worn, fps = camera in self._worn, self._info.fps
        if not camera.is_video:
            assert frames
            file, span = self._info.data_file(row), (frames.rows.start / fps, frames.rows.stop / fps)
            return ViewPlan(camera.name, (file,), is_worn, 0.0, frame_rate=fps, spans=(span,), column=camera.key)
        spans = (_span(row, f"videos/{camera.key}"),) if self._info.is_packed else ()
        return ViewPlan(camera.name, (self._info.video_file(row, camera.key),), is_worn, 0.0, spans=spans)

    def _tasks(self, row: _Row, frames: Frames | None) -> list[Narration]:
        """A rewording of the task is one more reference for it."""
        changes = frames.changes.get("task_index", []) if frames else []
        if len(changes) > 1 or (changes and len(row.get("tasks") or ()) != 1):
            tasks = self._indexed("task", changes)
        else:
            tasks = self._narrations((0.0, math.inf, task) for task in row.get("tasks") or ())
        reworded = [each["content"] for each in frames.language if each["style"] == "task_aug"] if frames else []
        return tasks + self._narrations((0.0, math.inf, text) for text in reworded if len(changes) <= 1)

    def _subtasks(self, row: _Row, frames: Frames | None) -> list[Narration]:
        """LeRobot has stored them in three ways. The newest wins."""
        if frames:
            said = [(each["timestamp"], each["content"]) for each in frames.language if each["style"] == "subtask"]
            found = self._in_turn(sorted(said, key=lambda each: each[0]))
            if found := found or self._indexed("subtask", frames.changes.get("subtask_index", [])):
                return found
        for kind in ("dense_", "", "sparse_"):
            names = row.get(f"{kind}subtask_names")
            if names and names != ["task"]:  # which stands in where nothing was annotated
                starts, ends = row[f"{kind}subtask_start_times"], row[f"{kind}subtask_end_times"]
                if not len(names) == len(starts) == len(ends):
                    raise ValueError(f"`{kind}subtask_names` and its times differ in number")
                return self._narrations(zip(starts, ends, names, strict=True))
        return []

    def _indexed(self, kind: str, changes: list[tuple[int, int]]) -> list[Narration]:
        """A negative index stands for none."""
        if unknown := [index for _, index in changes if index >= 0 and index not in self._texts(kind)]:
            raise ValueError(f"meta/{kind}s has no {kind} {unknown[0]}")
        fps = self._info.fps
        return self._in_turn([(at / fps, self._texts(kind)[index] if index >= 0 else None) for at, index in changes])

    def _in_turn(self, said: Sequence[tuple[float, object]]) -> list[Narration]:
        """Each lasts until the next."""
        ends = [*(start for start, _ in said[1:]), math.inf]
        return self._narrations((start, end, text) for (start, text), end in zip(said, ends, strict=False))

    def _narrations(self, said: Iterable[tuple[float, float, object]]) -> list[Narration]:
        found = []
        for start, end, value in said:
            if not 0 <= start <= end:
                raise ValueError(f"a subtask runs from {start:g} s to {end:g} s")
            if not isinstance(value, str | None) or len(value or "") > limits.NARRATION_CHARACTERS:
                raise ValueError(f"a task must be text of at most {limits.NARRATION_CHARACTERS:,} characters")
            if start < end and (text := self._text(value or "")):
                found.append(Narration(round(start, 6), round(end, 6), text))
        return found


def _span(row: _Row, group: str) -> Span:
    start, end = row.get(f"{group}/from_timestamp"), row.get(f"{group}/to_timestamp")
    if not (isinstance(start, int | float) and isinstance(end, int | float) and 0 <= start < end < math.inf):
        raise ValueError(f"`{group}` runs from {start!r:.20} to {end!r:.20}, which is no span of a file")
    return start, end
