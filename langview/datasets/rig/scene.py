"""One synthetic take: pinhole cameras round a table with screens and things on it, and what the hand does when.

Lengths are metres; z is up from the table.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from langview.datasets.rig import things

PIXELS = 512
TABLE_RADIUS = 0.72
_FOCAL_PIXELS = 560.0
_SCREEN_LENGTH, _SCREEN_HEIGHT = 0.46, 0.62
_FLOOR_Z = -0.75

Vector = NDArray[np.float64]

_WIDTH = 0.21
_LIFT = 0.2
_MOVE_SECONDS = 0.4
_VERBS = ("picks up", "holds up", "lifts")


class Camera:
    """Holds the picture of all that never moves, and its depth, so that moving things can be hidden by it."""

    def __init__(self, position: Vector, screen_angles: Vector, tint: Vector) -> None:
        forward = np.array([0.0, 0.0, 0.17]) - position
        forward /= np.linalg.norm(forward)
        right = np.cross(forward, [0.0, 0.0, 1.0])
        right /= np.linalg.norm(right)
        rotation = np.stack([right, np.cross(forward, right), forward])
        self.world_to_camera: Vector = np.column_stack([rotation, -rotation @ position])
        self.background, self._depth = _cast_rays(position, rotation, screen_angles, tint)

    def depth_of(self, point: Vector) -> float:
        return float(self.world_to_camera[2] @ [*point, 1.0])

    def seen_share(self, sprite: Image.Image, point: Vector, width: float) -> float:
        """Say how much of a sprite would show, between the screens and within the picture."""
        _, sized, mask = self._place(sprite, point, width)
        return float(np.asarray(mask).sum() / np.asarray(sized.getchannel("A")).sum())

    def draw(self, canvas: Image.Image, sprite: Image.Image, point: Vector, width: float) -> None:
        """Paste a sprite that faces the camera. `point` is the middle of its top square."""
        corner, sized, mask = self._place(sprite, point, width)
        canvas.paste(sized, corner, mask)

    def _place(
        self, sprite: Image.Image, point: Vector, width: float
    ) -> tuple[tuple[int, int], Image.Image, Image.Image]:
        x, y, depth = self.world_to_camera @ [*point, 1.0]
        side = round(_FOCAL_PIXELS * width / depth)
        left, top = (round(PIXELS / 2 + _FOCAL_PIXELS * along / depth - side / 2) for along in (x, y))
        sized = sprite.resize((side, side * sprite.height // sprite.width), Image.Resampling.BILINEAR)
        # Cropping beyond the picture gives depth 0, which hides what is out of frame.
        behind = np.asarray(self._depth.crop((left, top, left + sized.width, top + sized.height)))
        return (left, top), sized, Image.fromarray(np.asarray(sized.getchannel("A")) * (behind > depth))


def _cast_rays(position: Vector, rotation: Vector, screens: Vector, tint: Vector) -> tuple[Image.Image, Image.Image]:
    steps = (np.arange(PIXELS) + 0.5 - PIXELS / 2) / _FOCAL_PIXELS
    rays = np.stack([*np.meshgrid(steps, steps), np.ones((PIXELS, PIXELS))], axis=-1) @ rotation
    colour = np.broadcast_to([206.0, 210.0, 204.0], rays.shape).copy()
    depth = np.full((PIXELS, PIXELS), 6.0)

    def meet(normal: Vector, distance: float) -> tuple[Vector, Vector]:
        along = (distance - position @ normal) / (rays @ normal + 1e-12)
        return along, position + rays * along[..., None]

    def convert(along: Vector, inside: NDArray[np.bool_], base: list[int], shade: Vector) -> None:
        nearer = inside & (along > 0) & (along < depth)
        depth[nearer] = along[nearer]
        colour[nearer] = shade[nearer, None] * base

    up = np.array([0.0, 0.0, 1.0])
    along, at = meet(up, _FLOOR_Z)
    convert(along, along > 0, [150, 150, 146], 1 + 0.05 * (np.floor(at[..., :2] / 0.5).sum(axis=-1) % 2))
    along, at = meet(up, 0.0)
    grain = 1 + 0.04 * np.sin(70 * at[..., 0] + 2 * np.sin(9 * at[..., 1]))
    convert(along, np.hypot(at[..., 0], at[..., 1]) < TABLE_RADIUS, [176, 136, 96], grain)
    # The table hides nothing that stands on it, though the foot of an upright sprite may dip below its plane.
    depth[:] = 6.0
    for index, angle in enumerate(screens):
        along, at = meet(np.array([-np.sin(angle), np.cos(angle), 0.0]), 0.0)
        out, height = at[..., 0] * np.cos(angle) + at[..., 1] * np.sin(angle), at[..., 2]
        inside = (out >= 0) & (out < _SCREEN_LENGTH) & (height >= 0) & (height < _SCREEN_HEIGHT)
        frame = (out > _SCREEN_LENGTH - 0.015) | (height > _SCREEN_HEIGHT - 0.015)
        convert(along, inside, [158, 168, 176], np.where(frame, 0.55, 0.8 + 0.08 * (index % 2) + 0.4 * out))
    return Image.fromarray((colour * tint).clip(0, 255).astype(np.uint8)), Image.fromarray(depth.astype(np.float32))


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
