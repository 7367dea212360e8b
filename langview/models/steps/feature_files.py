"""Features as files: one `.npy` of frames x width for each video."""

import io

import numpy as np

from langview.datasets import limits
from langview.datasets.values import parse_name
from langview.errors import InputError
from langview.io import Location
from langview.models.steps.formats import spelt_as_in
from langview.models.steps.pooling import Features


class FeatureFolder:
    def __init__(self, folder: Location) -> None:
        """A single file stands for a folder that holds only it."""
        self.folder = folder
        found = [folder] if folder.is_file() else [entry.location for entry in folder.entries() if not entry.is_dir]
        self.files = {parse_name(file.stem): file for file in found if file.suffix == ".npy"}
        if not self.files:
            raise InputError(f"{folder}: this is not a folder of .npy files.")

    def find(self, video: str) -> Location | None:
        return self.files.get(spelt_as_in(self.files, video))


def read_features(file: Location, width: int | None = None) -> Features:
    data = limits.read_within(file, limits.DATASET_FILE_BYTES)
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, MemoryError, OverflowError) as error:
        raise InputError(f"{file}: this is not a whole .npy file of numbers.") from error
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiub":
        raise InputError(f"{file}: frames x width numbers are needed, and it holds {array.dtype} of {array.shape}.")
    if width not in (None, array.shape[1]):
        raise InputError(f"{file}: the features are {array.shape[1]:,} wide, and the step model's are {width:,}.")
    with np.errstate(over="ignore"):
        features = array.astype(np.float32)
    if not (finite := np.isfinite(features).all(1)).all():
        raise InputError(f"{file}: frame {finite.argmin():,} holds NaN or an infinity.")
    return features


def write_features(file: Location, features: Features) -> None:
    data = io.BytesIO()
    np.save(data, features)
    file.write_bytes(data.getvalue())
