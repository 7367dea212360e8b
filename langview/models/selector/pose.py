"""Where one camera stands and looks as seen from another, as classes for the pose head."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

ANGLES = ("yaw", "pitch", "roll", "azimuth", "elevation")
ROTATION_ANGLES = 3
UNKNOWN = -1

_GOES_ROUND = np.array([True, False, True, True, False])
# Rigs are often exactly level or square. Rounding keeps float noise from choosing a side of a bin's edge.
_DECIMALS = 6


@dataclass(frozen=True)
class PoseTargets:
    """For every ordered pair of views (i, j): camera j as seen from camera i."""

    bins: NDArray[np.int64]
    """... x views x views x ANGLES. UNKNOWN with no pose, and for a direction between cameras in one place."""
    displacement: NDArray[np.float64]
    """... x views x views x 3, in camera i's axes. NaN where the direction is UNKNOWN."""


def bin_counts(degrees: float) -> list[int]:
    """Count the classes of each angle."""
    return [math.ceil(360 / degrees) if round_ else 2 * _bins_above_level(degrees) + 1 for round_ in _GOES_ROUND]


def camera_centres(world_to_camera: NDArray[np.float64]) -> NDArray[np.float64]:
    centres: NDArray[np.float64] = -np.einsum("...ba,...b->...a", world_to_camera[..., :3], world_to_camera[..., 3])
    return centres


def pose_targets(world_to_camera: NDArray[np.float64], degrees: float) -> PoseTargets:
    """Relate the views of ... x views x 3 x 4 poses with OpenCV's axes. An unknown pose is NaN."""
    rotations, centres = world_to_camera[..., :3], camera_centres(world_to_camera)
    relative = np.einsum("...iab,...jcb->...ijac", rotations, rotations)
    displacement = np.einsum("...iab,...ijb->...ija", rotations, centres[..., None, :, :] - centres[..., None, :])
    displacement[np.linalg.norm(displacement, axis=-1) < 10.0**-_DECIMALS] = np.nan
    angles = np.concatenate([_euler_angles(relative), _direction(displacement)], axis=-1)
    return PoseTargets(bin_angles(angles, degrees), displacement)


def bin_angles(angles: NDArray[np.float64], degrees: float) -> NDArray[np.int64]:
    """Bin ... x ANGLES, in degrees. One bin is centred on 0. If the size does not divide 360, one is narrower."""
    shifted = np.round(np.nan_to_num(angles), _DECIMALS - 2) + degrees / 2
    bins = np.where(_GOES_ROUND, shifted % 360 // degrees, shifted // degrees + _bins_above_level(degrees))
    return np.where(np.isnan(angles), UNKNOWN, np.clip(bins, 0, np.array(bin_counts(degrees)) - 1)).astype(np.int64)


def _bins_above_level(degrees: float) -> int:
    return math.ceil(90 / degrees - 0.5)


def _euler_angles(matrices: NDArray[np.float64]) -> NDArray[np.float64]:
    """Yaw comes first: cameras round a scene differ most in it, and only the second angle suffers gimbal lock."""
    angles = np.full(matrices.shape[:-1], np.nan)
    known = np.linalg.det(np.nan_to_num(matrices)) > 0
    if known.any():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Gimbal lock")
            angles[known] = Rotation.from_matrix(matrices[known]).as_euler("YXZ", degrees=True)
    return angles


def _direction(displacement: NDArray[np.float64]) -> NDArray[np.float64]:
    """Azimuth is 0 ahead and 90 to the right. Elevation is 90 straight up, where the azimuth counts as 0."""
    right, down, ahead = np.moveaxis(displacement, -1, 0)
    level = np.hypot(right, ahead)
    azimuth = np.where(level < np.abs(down) * 10.0**-_DECIMALS, 0.0, np.arctan2(right, ahead))
    return np.stack([np.degrees(azimuth), np.degrees(np.arctan2(-down, level))], axis=-1)
