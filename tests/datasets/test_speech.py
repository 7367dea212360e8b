import json

import numpy as np
import pytest

from langview.datasets import transcribe
from tests.support.sounds import RATE, spoken, workshop
from tests.support.tools import need
from tests.support.videos import view_of, write_sound, write_take, write_video


def timeline(seconds, sounds, hiss=0.002):
    mixed = np.random.default_rng(0).normal(size=seconds * RATE) * hiss
    for start, sound in sounds.items():
        mixed[start * RATE :][: len(sound)] += sound
    return mixed


@pytest.mark.slow
def test_whisper_writes_down_speech_in_english_and_keeps_the_original(project, tmp_path):
    need("espeak-ng")
    english = spoken("Now I cut the onion with a sharp knife.", tmp_path)
    spanish = spoken("Después ponemos el agua en la olla.", tmp_path, "es")
    write_video(project.source / "en/a.mp4", 50, fps=1, sound=timeline(50, {3: workshop(1.5), 41: english}))
    write_video(project.source / "es/a.mp4", 6, sound=timeline(6, {2: spanish}))
    # whisper-tiny gets the Spanish right, but not its translation.
    project.import_(transcribe=True, speech_model="openai/whisper-base")

    (clip,) = project.takes["en"].clips
    assert (clip.narrations, clip.spoken) == (("Now I cut the onion with a sharp knife.",), None)
    assert clip.span == pytest.approx((41, 41 + len(english) / RATE), abs=0.2)
    (clip,) = project.takes["es"].clips
    assert "agua" in clip.spoken
    assert "water" in clip.narrations[0]


@pytest.mark.parametrize(
    "sound", [None, np.zeros(4 * RATE), timeline(4, {}, hiss=0.05)], ids=["none", "silence", "hiss"]
)
def test_without_speech_no_model_is_loaded_and_the_take_gets_windows(project, monkeypatch, sound):
    monkeypatch.setattr(transcribe, "_load", None)
    write_video(project.source / "a.mp4", 4, sound=sound)
    project.import_(transcribe=True)
    assert [(clip.span, clip.narrations) for clip in project.takes["footage"].clips] == [((0, 2), ()), ((2, 4), ())]
    assert "to transcribe" in project.problems["footage", None]


def test_a_transcript_is_made_once_from_the_best_sound_and_follows_its_offset(project, monkeypatch):
    heard = []

    def said(track, model, language):
        heard.append(track.uri)
        return [(0.2, 0.8, "Before the take.", None), (3.0, 4.0, "I stir.", "Ich rühre.")]

    monkeypatch.setattr(transcribe, "transcribe", said)
    write_take(project.source / "narrated", sound=workshop(4))
    take = write_take(project.source / "spoken", clips=0, seconds=4, sound=workshop(4))
    write_sound(take / "microphone.wav", workshop(6))
    for offset, settings in ((1, {"transcribe": True}), (2, {})):
        (take / "cameras.json").write_text(json.dumps({"microphone": {"offset": offset}}))
        project.import_(**settings)
        (clip,) = project.takes["spoken"].clips
        assert (clip.span, clip.narrations, clip.spoken) == ((3 - offset, 4 - offset), ("I stir.",), "Ich rühre.")
    assert heard == [str(take / "microphone.wav")]


def test_utterances_are_parted_at_pauses_and_kept_short(tmp_path):
    time = np.arange(30 * RATE) / RATE
    syllables = 0.2 * np.sin(2 * np.pi * 440 * time) * (time % 0.4 < 0.25)
    write_video(tmp_path / "a.mp4", 45, fps=1, sound=timeline(45, {2: syllables[: 2 * RATE], 10: syllables}))
    first, *rest = transcribe.find_utterances(view_of(tmp_path / "a.mp4"))
    assert first == pytest.approx((2, 3.85), abs=0.06)
    assert (rest[0][0], rest[-1][1]) == pytest.approx((10, 39.85), abs=0.06)
    assert all(3 <= end - start <= 12 for start, end in rest)
