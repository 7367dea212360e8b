"""How exactly `--sync audio` places a recording, and whether it ever matches unrelated sound.

The sound is synthetic: a workshop's noises, and speech where espeak-ng is installed.
"""

import functools
import itertools
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from langview.records import Footage, Track
from langview.video.audio import sync
from tests.support.sounds import RATE, recorded, spoken, workshop
from tests.support.videos import write_sound

WORDS = "now take the onion knife board pan oil and then cut turn wheel chain bolt slowly until it is tight with a"


def listener(path, sound, rate):
    write_sound(path, sound, rate)
    return sync.Signatures(Track(files=[Footage(uri=str(path), fingerprint="", duration=len(sound) / rate)]))


def talk(folder, seconds, seed):
    """One voice and twenty words, so that unrelated recordings are as alike as they can be."""
    words = np.random.default_rng(seed).choice(WORDS.split(), round(3 * seconds))
    return spoken(" ".join(words), folder)[: round(seconds * RATE)] / 3


def pair(folder, sound, start, snr_db, seed):
    rate = (8000, 22050, 44100, 48000)[seed % 4]
    return (
        listener(folder / "a.wav", recorded(sound, 0, 80, snr_db=snr_db, gain=0.5, seed=seed), RATE),
        listener(
            folder / "b.wav", recorded(sound, start, 40, rate=rate, snr_db=snr_db, gain=0.1, seed=seed + 500), rate
        ),
    )


def main(trials):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scenes = {"workshop": workshop} | (
            {"speech": functools.partial(talk, folder)} if shutil.which("espeak-ng") else {}
        )
        print("sound     noise      placed  worst error")
        for title, scene in scenes.items():
            scene = functools.cache(scene)
            for snr_db in (10, 0, -10):
                errors = []
                for seed in range(trials):
                    start, sound = np.random.default_rng(seed).uniform(0, 60), scene(100, seed)
                    found = sync.match(*pair(folder, sound, start, snr_db, seed))
                    if isinstance(found, sync.Match):
                        errors.append(abs(found.offset + start))
                print(f"{title:9} SNR {snr_db:3} dB {len(errors):3}/{trials}  {1000 * max(errors, default=0):.1f} ms")
            for seconds in (5, 15, 40):
                sounds = [recorded(scene(100, seed), 0, seconds, snr_db=30, seed=seed) for seed in range(trials)]
                heard = [listener(folder / f"{seed}.wav", sound, RATE) for seed, sound in enumerate(sounds)]
                placed = [isinstance(sync.match(*two), sync.Match) for two in itertools.combinations(heard, 2)]
                print(f"{title:9} unrelated, {seconds} s: {sum(placed)}/{len(placed)}")

        sound, drift = workshop(1230), 144e-6
        first = listener(folder / "a.wav", recorded(sound, 0, 1200, rate=8000), 8000)
        second = listener(folder / "b.wav", recorded(sound, 25, 1200, rate=8000, drift=drift, seed=1), 8000)
        began = time.process_time()
        found = sync.match(first, second)
        worst = max(abs(found.offset + t * (1 + found.drift) - (t - 25) * (1 + drift)) for t in (25, 1200))
        print(
            f"20 minutes, drift {drift * 1e6:.0f} ppm: found {found.drift * 1e6:.1f} ppm, "
            f"worst error {1000 * worst:.1f} ms, {time.process_time() - began:.1f} CPU-seconds"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
