"""One synthetic take: where the cameras and things stand, and what the hand does when."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from langview.datasets.rig import things
from langview.datasets.rig.camera import Camera, Vector

_WIDTH = 0.21
_LIFT = 0.2
_MOVE_SECONDS = 0.4
_VERBS = ("picks up", "holds up", "lifts")


@dataclass(frozen=True)
class Handling:
    """One step: a thing is lifted, held, and put down."""

    thing: str
    verb: str
    start: float
    end: float

    @property
    def clip(self) -> tuple[float, float]:
        """The narrated second, in the middle of the hold."""
        middle = round((self.start + self.end) / 2, 1)
        return round(middle - 0.5, 1), round(middle + 0.5, 1)

    def lift(self, time: float) -> float:
        """Say how far up the thing is, from 0 to 1."""
        progress = min(1.0, max(0.0, min(time - self.start, self.end - time) / _MOVE_SECONDS))
        return progress * progress * (3 - 2 * progress)


class Scene:
    """A screen stands between each two cameras, so most places on the table are hidden from most of them."""

    def __init__(self, generator: np.random.Generator, cameras: int, steps: int, uneven: bool = False) -> None:
        spacing = 2 * np.pi / cameras
        sectors = generator.uniform(0, 2 * np.pi) + spacing * np.arange(cameras)
        tint = generator.uniform(0.93, 1.07, 3)
        self.cameras = []
        for angle in sectors + generator.uniform(-0.1, 0.1, cameras) * spacing:
            position = _polar(generator.uniform(1.4, 1.6), angle, generator.uniform(0.48, 0.6))
            self.cameras.append(Camera(position, sectors + spacing / 2, tint))

        self._places: dict[str, Vector] = {}
        names = generator.permutation(list(things.THINGS))[: 2 * cameras].tolist()
        for index, name in enumerate(names):
            self._places[name] = self._find_place(generator, name, sectors[index % cameras], spacing)

        self.steps: list[Handling] = []
        steps = int(generator.integers(max(1, steps // 2), steps + steps // 2 + 1)) if uneven else steps
        longest_pause, longest_step = (3.0, 9.0) if uneven else (1.0, 4.0)
        order = [name for _ in range(0, steps, len(names)) for name in generator.permutation(names).tolist()]
        time = 0.0
        for name in order[:steps]:
            start = round(time + generator.uniform(0.2, longest_pause), 1)
            time = round(start + generator.uniform(1.9, longest_step), 1)
            self.steps.append(Handling(name, str(generator.choice(_VERBS)), start, time))
        self.duration = time + 0.5

    def frame(self, camera: Camera, time: float, leave_out: str | None = None) -> Image.Image:
        step = next((step for step in self.steps if step.start <= time <= step.end), None)
        canvas = camera.background.copy()
        for name, place in sorted(self._places.items(), key=lambda item: -camera.depth_of(item[1])):
            if step and name == step.thing:
                place = place + np.array([0, 0, _LIFT * step.lift(time)])
                camera.draw(canvas, things.hand(), place, _WIDTH)
            if name != leave_out:
                camera.draw(canvas, things.picture(name), place, _WIDTH)
        return canvas

    def pose_at(self, time: float) -> object:
        """Give a value that is equal for two times that look the same."""
        return next(((step.thing, step.lift(time)) for step in self.steps if step.start <= time <= step.end), None)

    def visibility(self, camera: Camera, step: Handling) -> float:
        """Say how much of the held thing a camera shows: what the screens leave, less what other things cover."""
        time = sum(step.clip) / 2
        held = self._places[step.thing] + np.array([0, 0, _LIFT])
        sprite = things.picture(step.thing)
        between_screens = camera.seen_share(sprite, held, _WIDTH)
        alone = camera.background.copy()
        camera.draw(alone, sprite, held, _WIDTH)
        uncovered = _changed(self.frame(camera, time), self.frame(camera, time, step.thing))
        return between_screens * min(1.0, uncovered / max(_changed(alone, camera.background), 1))

    def _find_place(self, generator: np.random.Generator, name: str, sector: float, spacing: float) -> Vector:
        """Find a free place in a sector where each camera sees nearly all of the held thing, or nearly none."""
        best, least_fault = np.zeros(3), np.inf
        for _ in range(40):
            angle = sector + generator.uniform(-0.36, 0.36) * spacing
            place = _polar(generator.uniform(0.22, 0.5), angle, _WIDTH / 2)
            held = place + np.array([0, 0, _LIFT])
            shares = [camera.seen_share(things.picture(name), held, _WIDTH) for camera in self.cameras]
            crowding = sum(max(0.0, 1 - float(np.linalg.norm(place - other)) / 0.24) for other in self._places.values())
            fault = sum(min(share, 1 - share) for share in shares) + (1 - max(shares)) + crowding
            if fault < least_fault:
                best, least_fault = place, fault
            if fault < 0.02:
                break
        return best


def _polar(radius: float, angle: float, height: float) -> Vector:
    return np.array([radius * np.cos(angle), radius * np.sin(angle), height])


def _changed(one: Image.Image, other: Image.Image) -> int:
    return int((np.asarray(one) != np.asarray(other)).any(axis=-1).sum())
