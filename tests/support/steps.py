"""A tiny world for steps: features that take one of a few values during each step, and are noise between steps."""

import json

import numpy as np

from langview.config import load_settings
from langview.io import Location
from langview.models.steps.examples import from_files
from langview.models.steps.features import FeatureFolder
from langview.models.steps.formats import read_truth
from langview.models.steps.spec import StepSpec

SENTENCES = ["chop the onion", "fry it", "serve"]
SMALL = {"positions": 24, "levels": 2, "width": 16, "heads": 2, "points": 2, "layers": 1, "queries": 8}
BRIEF = SMALL | {"epochs": 2, "min_epoch_steps": 1, "batch_size": 3}


def write_json(file, value):
    file.write_text(json.dumps(value))
    return file


def results(**videos):
    return {"results": {name: [{"timestamp": span, "sentence": ""} for span in own] for name, own in videos.items()}}


def toy_features(folder, train=5, validation=2):
    """Write `features/` at 2 a second, and `steps.json` as YouCook2 has it. Give both paths."""
    (folder / "features").mkdir(parents=True)
    random, database = np.random.default_rng(0), {}
    for number in range(train + validation):
        kinds = random.permutation(len(SENTENCES))[: 2 + number % 2]
        edges = np.cumsum(random.integers([2, 6] * len(kinds), [5, 16] * len(kinds))).reshape(-1, 2)
        features = random.normal(0, 0.1, (edges.max() + 2, 6))
        for kind, (first, stop) in zip(kinds, edges, strict=True):
            features[first:stop, kind] += 1
        np.save(folder / "features" / f"video{number}.npy", features)
        steps = zip((edges / 2).tolist(), kinds, strict=True)
        database[f"video{number}"] = {
            "duration": len(features) / 2,
            "subset": "training" if number < train else "validation",
            "annotations": [{"segment": span, "sentence": SENTENCES[kind]} for span, kind in steps],
        }
    return folder / "features", write_json(folder / "steps.json", {"database": database})


def config(**steps):
    return {"preset": "cpu", "steps": BRIEF | steps}


def job_of(features, annotations, folder, **steps):
    settings, file = load_settings(config(**steps)), Location.of(annotations)
    examples = from_files(FeatureFolder(Location.of(features)), read_truth(file, "train"), read_truth(file, "val"))
    return StepSpec(
        settings.steps, settings.train, examples, folder=Location.of(folder), logs=Location.of(folder / "logs")
    )
