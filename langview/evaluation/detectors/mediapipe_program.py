"""A program that answers with MediaPipe's joints and hands. It runs on MediaPipe's own packages, and no others.

A question is a line of JSON, `[kind, height, width]`, and then the picture's RGB bytes. An answer is a line of JSON.
"""

import importlib
import json
import os
import sys
from typing import Any
from unittest import mock


def main(packages: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # MediaPipe prints
    sys.path.insert(0, packages)
    # These only draw, and serve other tasks. Left out, they spare a large install and OpenCV's need for libGL.
    for name in ("cv2", "matplotlib", "matplotlib.pyplot", "mediapipe.tasks", "mediapipe.tasks.python"):
        sys.modules[name] = mock.MagicMock()
    numpy, solutions = importlib.import_module("numpy"), importlib.import_module("mediapipe.python.solutions")
    # Complexity 1 is the pose model that the package holds. It would download the others.
    pose = solutions.pose.Pose(static_image_mode=True, model_complexity=1)
    hands = solutions.hands.Hands(static_image_mode=True, max_num_hands=2)
    while line := sys.stdin.buffer.readline():
        kind, height, width = json.loads(line)
        picture = numpy.frombuffer(sys.stdin.buffer.read(height * width * 3), numpy.uint8).reshape(height, width, 3)
        found = _joints(pose.process(picture)) if kind == "joints" else _hands(hands.process(picture))
        print(json.dumps(found), file=answers, flush=True)


def _joints(found: Any) -> list[list[float]]:
    return [[mark.x, mark.y, mark.visibility] for mark in found.pose_landmarks.landmark] if found.pose_landmarks else []


def _hands(found: Any) -> list[list[float]]:
    rows = []
    for marks, side in zip(found.multi_hand_landmarks or [], found.multi_handedness or [], strict=True):
        across, down = [mark.x for mark in marks.landmark], [mark.y for mark in marks.landmark]
        rows.append([min(across), min(down), max(across), max(down), side.classification[0].score])
    return rows


if __name__ == "__main__":
    main(sys.argv[1])
