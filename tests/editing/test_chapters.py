import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import langview
from langview import InputError
from langview.datasets.readers.values import parse_seconds
from langview.editing.sidecars import chapters_of, webvtt, youtube_list
from langview.records import Step
from langview.video.render.edit import Chapter
from tests.support.cuts import score_file
from tests.support.videos import write_take


def chapters(*marks):
    return [Chapter(start, start + 1, title) for start, title in marks]


def test_webvtt_covers_the_video_and_keeps_a_title_as_text():
    assert webvtt(chapters((2.5, "Salt & <b>pepper --> pan"), (3661, "Rest")), 3700) == (
        "WEBVTT\n\n1\n00:00:00.000 --> 00:00:02.500\nStart\n\n"
        "2\n00:00:02.500 --> 01:01:01.000\nSalt &amp; &lt;b&gt;pepper --&gt; pan\n\n"
        "3\n01:01:01.000 --> 01:01:40.000\nRest\n"
    )


def test_the_youtube_list_starts_at_zero_and_joins_short_chapters_to_their_neighbours():
    marks = (3, "Wash"), (20.9, "Peel"), (25, "Chop"), (3600, "Bake <1:30"), (3695, "Serve")
    assert youtube_list(chapters(*marks), 3700) == "0:00 Wash\n0:20 Peel / Chop\n1:00:00 Bake \u20391\u223630 / Serve\n"
    assert youtube_list(chapters((10, "Wash"), (20, "Peel")), 30) == "0:00 Start\n0:10 Wash\n0:20 Peel\n"
    assert youtube_list(chapters((10, "Wash"), (20, "Peel")), 29.9) is None


@settings(max_examples=15)
@given(st.integers(3, 400), st.floats(1, 40), st.sampled_from(["", "<a>", "é\n" * 90]))
def test_any_youtube_list_keeps_youtubes_rules(count, gap, title):
    steps = [Step(start=index * gap, end=(index + 1) * gap, text=f"{title} {index}" * 3) for index in range(count)]
    text = youtube_list(chapters_of(steps, count * gap), count * gap)
    if text is None:
        assert count * gap < 70
        return
    starts = [parse_seconds(line.split()[0]) for line in text.splitlines()]
    assert starts[0] == 0 and len(starts) >= 3
    assert all(later - earlier >= 10 for earlier, later in itertools.pairwise([*starts, count * gap]))
    assert len(text.encode()) <= 5000 and not set("<>") & set(text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("steps.csv", "take,start,end,text\nother,0,9,Wait\ntake,0,12,Chop\ntake,12,24,\ntake,24,36,Fry\n"),
        (
            "cut.chapters.vtt",
            "WEBVTT\n\n0:00.000 --> 0:12.000\nChop\n\n0:12.000 --> 0:24.000\nStep 2\n\n0:24.000 --> 0:36.000\nFry\n",
        ),
        (
            "predicted.json",
            json.dumps(
                {
                    "results": {
                        "take": [
                            {"timestamp": [t, t + 12], "sentence": s} for t, s in [(0, "Chop"), (12, ""), (24, "Fry")]
                        ]
                    }
                }
            ),
        ),
    ],
)
def test_a_file_of_steps_replaces_the_takes_own_and_is_left_as_it_is(tmp_path, name, text):
    take = write_take(tmp_path / "take", clips=0, seconds=36, fps=1)
    (take / "steps.csv").write_text("start,end,text\n0,5,Old\n")
    (tmp_path / name).write_text(text)
    result = langview.cut(take, tmp_path / "cut.otio", scores=score_file(tmp_path, ["left"]), steps=tmp_path / name)
    assert result.chapters == (Chapter(0, 12, "Chop"), Chapter(12, 24, "Step 2"), Chapter(24, 36, "Fry"))
    assert result.chapter_files[-1] == str(tmp_path / "cut.chapters.txt")
    assert (tmp_path / "cut.chapters.txt").read_text() == "0:00 Chop\n0:12 Step 2\n0:24 Fry\n"
    assert (tmp_path / "cut.chapters.vtt").read_text().count("-->") == 3
    assert (tmp_path / name).read_text() == text


def test_steps_for_another_take_or_no_file_are_refused(take, tmp_path):
    (tmp_path / "steps.csv").write_text("take,start,end,text\nother,0,9,Wait\n")
    for name, message in (
        ("steps.csv", "no steps for take 'take'"),
        ("none.csv", "no such file"),
        ("take", "no step model"),
    ):
        with pytest.raises(InputError, match=message):
            langview.cut(take, tmp_path / "cut.mp4", steps=tmp_path / name)
