"""With `--transcribe`, what is said lies beside the cut."""

import pytest

import langview
from langview import InputError
from langview.editing.sidecars import subrip
from langview.records import Clip
from tests.support.cuts import beeps, score_file
from tests.support.videos import write_take

TRANSCRIBE = {"import.transcribe": True}
SAID = [(0.25, 1.0, "Peel it.", "Schälen."), (1.5, 9.0, "Done.", "Fertig.")]
SUBTITLES = "1\n00:00:00,250 --> 00:00:01,000\nSchälen.\n\n2\n00:00:01,500 --> 00:00:02,000\nFertig.\n\n"


@pytest.fixture
def cut(tmp_path, monkeypatch):
    monkeypatch.setattr("langview.datasets.transcribe.transcribe", lambda *_: SAID)
    take = write_take(tmp_path / "take", views=["left"], clips=2, sound=beeps(2, 1))
    scores = score_file(tmp_path, ["left"], ["left"])
    return lambda out, **options: langview.cut(take, tmp_path / out, scores=scores, **options)


@pytest.mark.parametrize("out", ["soup.mp4", "soup.otio"])
def test_the_subtitles_are_what_was_said_and_not_the_narrations(cut, tmp_path, monkeypatch, out):
    assert cut(out, overrides=TRANSCRIBE).subtitles == str(tmp_path / "soup.srt")
    assert (tmp_path / "soup.srt").read_text("utf-8") == SUBTITLES
    monkeypatch.setattr("langview.datasets.transcribe.transcribe", lambda *_: pytest.fail("it is transcribed again"))
    cut(out, overrides=TRANSCRIBE)


def test_subtitles_do_not_outlive_their_cut_unless_the_user_has_corrected_them(cut, tmp_path):
    file = tmp_path / "soup.srt"
    cut("soup.edl", overrides=TRANSCRIBE)
    assert cut("soup.edl").subtitles is None and not file.exists()

    cut("soup.edl", overrides=TRANSCRIBE)
    file.write_text(corrected := SUBTITLES.replace("Fertig", "Gut"), "utf-8")
    cut("soup.edl")
    with pytest.raises(InputError, match=r"soup\.srt: LangView did not write this file"):
        cut("soup.edl", overrides=TRANSCRIBE)
    assert file.read_text("utf-8") == corrected


def test_a_timeline_leaves_the_subtitles_and_chapters_of_the_video_of_its_name(cut, tmp_path):
    (tmp_path / "steps.csv").write_text("start,end,text\n0,2,Peel\n")
    beside = tmp_path / "soup.srt", tmp_path / "soup.chapters.vtt"
    cut("soup.mp4", steps=tmp_path / "steps.csv", overrides=TRANSCRIBE)
    cut("soup.otio")
    assert all(file.exists() for file in beside)
    cut("soup.mp4")
    assert not any(file.exists() for file in beside)


@pytest.mark.parametrize("out", ["take/Steps.otio", "take/narrations.en.edl"])
def test_subtitles_never_become_the_takes_narrations_or_steps(cut, out):
    with pytest.raises(InputError, match="the name of an input"):
        cut(out, overrides=TRANSCRIBE, overwrite=True)


def test_a_take_in_which_nobody_speaks_has_no_subtitles_and_says_so(cut, monkeypatch, caplog):
    monkeypatch.setattr("langview.datasets.transcribe.transcribe", lambda *_: [])
    assert cut("soup.edl", overrides=TRANSCRIBE).subtitles is None
    assert "no speech was found" in caplog.text


def test_a_long_utterance_is_divided_into_cues_of_two_lines():
    line = "x" * 20 + " " + "y" * 21
    assert subrip([Clip(start=3600, end=3610, narrations=(" ".join([line] * 4),))], 4000) == (
        f"1\n01:00:00,000 --> 01:00:05,000\n{line}\n{line}\n\n2\n01:00:05,000 --> 01:00:10,000\n{line}\n{line}\n\n"
    )


def test_words_cannot_become_tags_or_another_cue():
    text = subrip([Clip(start=0, end=1, narrations=("<b>{\\an8}\n\n0:01 --> 0:02",))], 1)
    assert text.split("\n")[2:] == ["\u2039b\u203a(\\an8) 0:01 --\u203a 0:02", "", ""]
