"""Synthetic sound: a workshop's noises, what a microphone makes of them, and speech."""

import subprocess
import wave

import numpy as np
from scipy import signal

RATE = 16000


def workshop(seconds, seed=0):
    """Knocks, scrapes and hums at random times."""
    random = np.random.default_rng(seed)
    sound = np.zeros(round(seconds * RATE) + RATE, np.float32)
    for start in random.integers(0, round(seconds * RATE), round(3 * seconds)):
        time = np.arange(round(random.uniform(0.05, 0.5) * RATE)) / RATE
        pitch = random.uniform(120, 2500)
        if random.random() < 0.5:
            event = signal.lfilter(*signal.iirpeak(pitch, 2, RATE), random.normal(size=len(time)))
        else:
            event = sum(np.sin(2 * np.pi * pitch * overtone * time) / overtone for overtone in (1, 2, 3))
        sound[start : start + len(time)] += random.uniform(0.2, 1) * event / event.std() * np.exp(-4 * time / time[-1])
    return 0.05 * sound[:-RATE] / sound.std()


def recorded(sound, start, seconds, *, rate=RATE, gain=1.0, snr_db=10.0, drift=0.0, echo=0.3, seed=0):
    """What a recorder started at second `start` holds, with a room's echo, its own noise and its own clock."""
    random = np.random.default_rng([seed, 1])
    if echo:
        tail = random.normal(size=round(echo * RATE)) * np.geomspace(1, 1e-3, round(echo * RATE))
        sound = signal.oaconvolve(sound, np.r_[1, tail / np.linalg.norm(tail)].astype(np.float32))
    times = start + np.arange(round(seconds * rate)) / (rate * (1 + drift))
    heard = np.interp(times * RATE, np.arange(len(sound)), sound, left=0, right=0)
    return (gain * (heard + random.normal(size=len(heard)) * heard.std() * 10 ** (-snr_db / 20))).clip(-1, 1)


def write_wav(path, *channels, rate=RATE):
    """Write channels with no speaker layout, as a field recorder does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), 2, rate, 0, "NONE", ""))
        file.writeframes((np.stack(channels, 1) * 32767).astype("<i2").tobytes())
    return path


def tone(hertz, seconds, rate=RATE):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def level(sound, hertz, rate=RATE):
    """Give the amplitude of one pitch."""
    return 2 * np.abs(sound @ np.exp(-2j * np.pi * hertz * np.arange(sound.shape[-1]) / rate)) / sound.shape[-1]


def spoken(text, folder, voice="en-us"):
    """Have espeak-ng say a text, and give it without the silence round it."""
    path = folder / "said.wav"
    subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", path, "--", text], check=True)
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        sound = signal.resample_poly(samples, RATE, file.getframerate())
    path.unlink()
    audible = np.flatnonzero(np.abs(sound) > 0.01)
    return 0.5 * sound[audible[0] : audible[-1]]
