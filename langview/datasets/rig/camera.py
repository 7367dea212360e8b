"""A pinhole camera that looks at a round table with screens on it. Lengths are metres; z is up from the table."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

PIXELS = 512
TABLE_RADIUS = 0.72
_FOCAL_PIXELS = 560.0
_SCREEN_LENGTH, _SCREEN_HEIGHT = 0.46, 0.62
_FLOOR_Z = -0.75

Vector = NDArray[np.float64]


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

    def paint(along: Vector, inside: NDArray[np.bool_], base: list[int], shade: Vector) -> None:
        nearer = inside & (along > 0) & (along < depth)
        depth[nearer] = along[nearer]
        colour[nearer] = shade[nearer, None] * base

    up = np.array([0.0, 0.0, 1.0])
    along, at = meet(up, _FLOOR_Z)
    paint(along, along > 0, [150, 150, 146], 1 + 0.05 * (np.floor(at[..., :2] / 0.5).sum(axis=-1) % 2))
    along, at = meet(up, 0.0)
    grain = 1 + 0.04 * np.sin(70 * at[..., 0] + 2 * np.sin(9 * at[..., 1]))
    paint(along, np.hypot(at[..., 0], at[..., 1]) < TABLE_RADIUS, [176, 136, 96], grain)
    # The table hides nothing that stands on it, though the foot of an upright sprite may dip below its plane.
    depth[:] = 6.0
    for index, angle in enumerate(screens):
        along, at = meet(np.array([-np.sin(angle), np.cos(angle), 0.0]), 0.0)
        out, height = at[..., 0] * np.cos(angle) + at[..., 1] * np.sin(angle), at[..., 2]
        inside = (out >= 0) & (out < _SCREEN_LENGTH) & (height >= 0) & (height < _SCREEN_HEIGHT)
        frame = (out > _SCREEN_LENGTH - 0.015) | (height > _SCREEN_HEIGHT - 0.015)
        paint(along, inside, [158, 168, 176], np.where(frame, 0.55, 0.8 + 0.08 * (index % 2) + 0.4 * out))
    return Image.fromarray((colour * tint).clip(0, 255).astype(np.uint8)), Image.fromarray(depth.astype(np.float32))
