"""A program that answers with MediaPipe's joints. It runs on MediaPipe's own packages, and no others.

A question is a line of JSON, `[height, width]`, and then the picture's RGB bytes. An answer is a line of JSON.
"""

import importlib
import json
import os
import sys
from types import ModuleType


def main(packages: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # MediaPipe prints
    sys.path.insert(0, packages)
    # These only draw, and serve other tasks. Left out, they spare a large install and OpenCV's need for libGL.
    for name in ("cv2", "matplotlib", "matplotlib.pyplot", "mediapipe.tasks", "mediapipe.tasks.python"):
        sys.modules[name] = ModuleType(name)
    numpy, solutions = importlib.import_module("numpy"), importlib.import_module("mediapipe.python.solutions")
    # Complexity 1 is the pose model that the package holds. It would download the others.
    pose = solutions.pose.Pose(static_image_mode=True, model_complexity=1)
    while line := sys.stdin.buffer.readline():
        height, width = json.loads(line)
        picture = numpy.frombuffer(sys.stdin.buffer.read(height * width * 3), numpy.uint8).reshape(height, width, 3)
        body = pose.process(picture).pose_landmarks
        found = [[mark.x, mark.y, mark.visibility] for mark in body.landmark] if body else []
        print(json.dumps(found), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
