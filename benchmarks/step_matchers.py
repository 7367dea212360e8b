"""Compare the three matchers over three seeds, on YouCook2's real annotations with SIMULATED features.

Run as `python -m benchmarks.step_matchers YOUCOOK2 SCRATCH`. YOUCOOK2 holds train.json, val.json and
poster_test_ids.txt. Runs go two at a time, without Ray, and an interrupted comparison goes on where it stopped.

A simulated video has one vector every two seconds. During a step it is the sum of a fixed random vector for each word
of the step's sentence. Between steps come shots of talk, a fifth of which look like some other step. On top lie the
video's own offset, slow drift and white noise. It tells how the matchers train, and nothing about real features.
"""

import argparse
import json
import statistics
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import langview
from langview.config import load_settings, parse_assignments
from langview.io import Location
from langview.metrics.segments import Segments
from langview.metrics.words import words
from langview.models.steps.examples import from_files
from langview.models.steps.features import FeatureFolder, write_features
from langview.models.steps.formats import read_names, read_truth
from langview.models.steps.spec import StepSpec
from langview.runtime.environment import use_threads
from langview.training.trainer import publish
from langview.training.worker import Worker

MATCHERS, SEEDS = ("hungarian", "soda", "softsoda"), (0, 1, 2)
SIZE = {"positions": 48, "width": 32, "heads": 2, "points": 2, "queries": 24, "dropout": 0}
COURSE = {"batch_size": 12, "epochs": 3, "learning_rate": 3e-3}
AS_THE_POSTER = {"augment": False, "max_overlap": 1}
WIDTH, SECONDS_PER_VECTOR, SHOT_VECTORS = 32, 2, 5


@cache
def word_vector(word: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=WIDTH)


def look(sentence: str) -> np.ndarray:
    return sum(map(word_vector, words(sentence)), np.zeros(WIDTH)) / np.sqrt(max(1, len(words(sentence))))


def simulate(name: str, truth: Segments, sentences: list[str]) -> np.ndarray:
    random = np.random.default_rng(zlib.crc32(name.encode()))
    count = round(truth.duration / SECONDS_PER_VECTOR)
    shots = np.cumsum(random.random(count) < 1 / SHOT_VECTORS)
    looks = [
        look(sentences[random.integers(len(sentences))] if random.random() < 0.2 else f"talk shot{random.integers(50)}")
        for _ in range(shots[-1] + 1)
    ]
    features, times = np.array(looks)[shots], (np.arange(count) + 0.5) * truth.duration / count
    for (start, end), sentence in zip(truth.spans, truth.sentences, strict=True):
        features[(start <= times) & (times < end)] = look(sentence)
    drift = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], random.normal(size=features.shape), axis=0)
    return (features + 0.5 * random.normal(size=WIDTH) + 0.5 * drift + random.normal(size=features.shape)).astype("f4")


def without_sentences(videos: dict[str, Segments]) -> dict[str, Segments]:
    """Features made of the words would make captions trivial, so the caption head is taught nothing."""
    return {name: Segments.of(steps.spans, duration=steps.duration) for name, steps in videos.items()}


def run(data: Path, scratch: Path, changes: dict[str, object], matcher: str, seed: int) -> Path:
    """Train on the train split, choose the epoch on the rest of val.json, and predict the poster's test videos."""
    use_threads(1)
    own = SIZE | COURSE | AS_THE_POSTER | {"matcher": matcher, "seed": seed}
    settings = load_settings({"preset": "cpu", "steps": own}, changes)
    tested, held_out = read_names(Location.of(data / "poster_test_ids.txt")), read_truth(Location.of(data / "val.json"))
    folder = Location.of(scratch / f"{matcher}-{seed}")
    out = Path(folder.uri) / "predictions.json"
    if not out.exists():
        train = without_sentences(read_truth(Location.of(data / "train.json")))
        validation = without_sentences({name: steps for name, steps in held_out.items() if name not in tested})
        features = FeatureFolder(Location.of(scratch / "features"))
        examples = from_files(features, train, validation)
        job = StepSpec(settings.steps, settings.train, examples, folder=folder, logs=folder / "logs")
        job(Worker())
        publish(job, folder / "model")
        langview.steps_predict(
            features.folder, out, model=folder / "model", annotations=scratch / "test.json", config="cpu"
        )
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    data, scratch = options.data, options.scratch
    if not (scratch / "test.json").exists():
        videos = read_truth(Location.of(data / "train.json"))
        sentences = [text for steps in videos.values() for text in steps.sentences]
        for name, truth in (videos | read_truth(Location.of(data / "val.json"))).items():
            write_features(Location.of(scratch / "features" / f"{name}.npy"), simulate(name, truth, sentences))
        held_out = json.loads((data / "val.json").read_text())
        tested = read_names(Location.of(data / "poster_test_ids.txt"))
        (scratch / "test.json").write_text(json.dumps({name: held_out[name] for name in tested}))

    runs = [(matcher, seed) for seed in SEEDS for matcher in MATCHERS]
    with ProcessPoolExecutor(2) as pool:
        files = list(pool.map(partial(run, data, scratch, parse_assignments(options.set)), *zip(*runs, strict=True)))
    print("Simulated features. SODA-D F1 on the poster's test videos: mean, deviation and each seed; then mIoU")
    for at, matcher in enumerate(MATCHERS):
        scores = [
            langview.steps_score(file, scratch / "test.json", soda_c=False) for file in files[at :: len(MATCHERS)]
        ]
        f1 = [score.soda_d.f1 for score in scores]
        each, miou = ", ".join(f"{value:.2f}" for value in f1), statistics.mean(score.miou for score in scores)
        print(f"{matcher:10} {statistics.mean(f1):.2f} ± {statistics.stdev(f1):.2f}  ({each})  {miou:.2f}")


if __name__ == "__main__":
    main()
