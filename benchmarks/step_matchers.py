"""Compare the three matchers over five seeds, on YouCook2's real annotations with SIMULATED features.

Run as `python -m benchmarks.step_matchers YOUCOOK2 SCRATCH`. YOUCOOK2 holds train.json, val.json and
poster_test_ids.txt. Runs need no Ray, and an interrupted comparison goes on where it stopped. The videos of val.json
that the poster does not test on choose each run's epoch, and SoftSODA's weight and gamma.

A simulated video has one vector every two seconds. During a step it is the sum of a fixed random vector for each word
of the step's sentence. Between steps come shots of talk, a fifth of which look like some other step. On top lie the
video's own offset, slow drift and white noise. It tells how the matchers train, and nothing about real features.
"""

import argparse
import json
import statistics
import zlib
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import langview
from langview.config import load_settings, parse_assignments
from langview.io import Location
from langview.metrics.segments import Segments
from langview.metrics.words import words
from langview.models.steps.card import StepCard
from langview.models.steps.examples import Examples, from_files
from langview.models.steps.features import FeatureFolder, write_features
from langview.models.steps.formats import read_names, read_truth
from langview.models.steps.spec import StepSpec
from langview.runtime.environment import use_threads
from langview.training.trainer import publish
from langview.training.worker import Worker

SEEDS, SEARCH_SEEDS = range(5), range(3)
HARD = [{"matcher": "hungarian"}, {"matcher": "soda"}]
SOFT = [
    {"matcher": "softsoda", "soft_weight": weight, "gamma": gamma} for weight in (0.25, 1, 4) for gamma in (0.01, 0.1)
]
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


def write_videos(data: Path, scratch: Path) -> None:
    videos = read_truth(Location.of(data / "train.json"))
    sentences = [text for steps in videos.values() for text in steps.sentences]
    for name, truth in (videos | read_truth(Location.of(data / "val.json"))).items():
        write_features(Location.of(scratch / "features" / f"{name}.npy"), simulate(name, truth, sentences))
    held_out = json.loads((data / "val.json").read_text())
    tested = read_names(Location.of(data / "poster_test_ids.txt"))
    (scratch / "test.json").write_text(json.dumps({name: held_out[name] for name in tested}))


@cache
def examples(data: Path, scratch: Path) -> Examples:
    tested, held_out = read_names(Location.of(data / "poster_test_ids.txt")), read_truth(Location.of(data / "val.json"))
    train = without_sentences(read_truth(Location.of(data / "train.json")))
    validation = without_sentences({name: steps for name, steps in held_out.items() if name not in tested})
    return from_files(FeatureFolder(Location.of(scratch / "features")), train, validation)


def trained(data: Path, scratch: Path, changes: dict[str, object], point: dict[str, object]) -> tuple[Path, StepCard]:
    use_threads(1)
    settings = load_settings({"preset": "cpu", "steps": SIZE | COURSE | AS_THE_POSTER | point}, changes)
    folder = Location.of(scratch / "-".join(map(str, [*point.values(), *changes.items()])))
    if (card := StepCard.read_whole(folder / "model")) is None:
        job = StepSpec(settings.steps, settings.train, examples(data, scratch), folder=folder, logs=folder / "logs")
        job(Worker())
        card = publish(job, folder / "model")
    return Path(folder.uri), card


def validation_f1(data: Path, scratch: Path, changes: dict[str, object], point: dict[str, object]) -> float:
    return trained(data, scratch, changes, point)[1].measures["validation_soda_d"]


def tested_f1(data: Path, scratch: Path, changes: dict[str, object], point: dict[str, object]) -> float:
    folder, _ = trained(data, scratch, changes, point)
    out, truth = folder / "predictions.json", scratch / "test.json"
    if not out.exists():
        langview.steps_predict(scratch / "features", out, model=folder / "model", annotations=truth, config="cpu")
    return langview.steps_score(out, truth, soda_c=False).soda_d.f1


def compare(title: str, measure: Callable, points: list[dict], seeds: range, pool: Executor) -> list[float]:
    """Print each point's mean, deviation and seeds, and give the means."""
    scores = list(pool.map(measure, [point | {"seed": seed} for seed in seeds for point in points]))
    by_point = [scores[at :: len(points)] for at in range(len(points))]
    print(f"Simulated features. SODA-D F1 {title}: mean, deviation and each seed")
    for point, f1 in zip(points, by_point, strict=True):
        name, each = " ".join(f"{key}={value}" for key, value in point.items()), ", ".join(f"{x:.2f}" for x in f1)
        print(f"  {name:46} {statistics.mean(f1):.2f} ± {statistics.stdev(f1):.2f}  ({each})", flush=True)
    return [statistics.mean(f1) for f1 in by_point]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    if not (options.scratch / "test.json").exists():
        write_videos(options.data, options.scratch)
    given = options.data, options.scratch, parse_assignments(options.set)
    with ProcessPoolExecutor(options.processes) as pool:
        means = compare("on the validation videos", partial(validation_f1, *given), SOFT, SEARCH_SEEDS, pool)
        chosen = SOFT[means.index(max(means))]
        compare("on the poster's test videos", partial(tested_f1, *given), [*HARD, chosen], SEEDS, pool)


if __name__ == "__main__":
    main()
