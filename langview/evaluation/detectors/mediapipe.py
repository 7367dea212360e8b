"""Joints from MediaPipe, whose pose model takes tens of milliseconds on a CPU.

Its last release that holds that model needs NumPy 1 and protobuf 4. So `make metrics` puts it in LangView's
cache with packages of its own, and it runs in a process of its own.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from langview.errors import RunError
from langview.evaluation.detectors.measures import Array, Boxes
from langview.metrics import resources

_PROGRAM = Path(__file__).with_name("mediapipe_program.py")
_COCO_JOINTS = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
_VISIBLE = 0.5
_MARGIN = 0.25


class MediaPipe:
    """Its process ends when its input closes, so at the latest with this one."""

    def __init__(self) -> None:
        self._packages = resources.find_mediapipe()
        self._start()

    def joints(self, frame: NDArray[np.uint8], people: Boxes) -> Array:
        """Give people x COCO's 17 joints x 2, with NaN for a joint that is hidden.

        MediaPipe sees one person, and a small one badly. So it is shown each box, and then the whole frame.
        """
        size = np.array(frame.shape[1::-1])
        found = []
        for corners in (*people.corners * np.tile(size, 2), np.array([0, 0, *size])):
            middle, reach = (corners[:2] + corners[2:]) / 2, (corners[2:] - corners[:2]).max() * (0.5 + _MARGIN)
            start, end = np.clip([np.floor(middle - reach), np.ceil(middle + reach)], 0, size).astype(int)
            marks = np.array(self._ask(frame[start[1] : end[1], start[0] : end[0]]))
            if len(marks):
                places = (start + marks[_COCO_JOINTS, :2] * (end - start)) / size
                found.append(np.where(marks[_COCO_JOINTS, 2:] >= _VISIBLE, places, np.nan))
        return np.array(found).reshape(-1, len(_COCO_JOINTS), 2)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._messages.close()

    def _start(self) -> None:
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-I", "-S", str(_PROGRAM), str(self._packages)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._messages)

    def _ask(self, picture: NDArray[np.uint8]) -> list[list[float]]:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(picture.shape[:2]).encode() + b"\n" + picture.tobytes())
            self._process.stdin.flush()
        if line := self._process.stdout.readline():
            return list(json.loads(line))
        self._messages.seek(0)
        said = self._messages.read().decode(errors="replace").strip().splitlines() or ["it said nothing"]
        self.close()
        self._start()
        raise RunError(f"MediaPipe stopped: {said[-1][:300]}")
