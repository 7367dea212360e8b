"""Files in the shapes that caption tools write, each made here from the same three lines."""

import json

import pytest

from langview.errors import InputError
from tests.support.videos import write_video

LINES = [(1, 3.5, "peel the onion"), (3.5, 7, "heat the pan"), (7, 10, "add salt")]
SEGMENTS = [{"id": 0, "seek": 0, "start": start, "end": end, "text": f" {text}"} for start, end, text in LINES]


def clock(seconds):
    return f"00:00:{seconds:06.3f}"


def vtt(cues):
    return "WEBVTT\n\n" + "".join(f"{clock(start)} --> {clock(end)}\n{text}\n\n" for start, end, text in cues)


def srt(cues):
    return "".join(f"{n}\n{clock(a)} --> {clock(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1))


def table(header, row, lines=LINES):
    return "\n".join([header, *(row.format(round(1000 * a), round(1000 * b), text) for a, b, text in lines), ""])


def tsv(lines=LINES):
    return table("start\tend\ttext", "{}\t{}\t{}", lines)


def rolling(lines):
    """YouTube shows the last line above the new one, and alone for 10 ms in between."""
    cues, above = [], " "
    for start, end, text in lines:
        timed = text.replace(" ", f"<{clock(start + 0.1)}><c> ", 1) + "</c>" * (" " in text)
        cues += [(start, end, f"{above}\n{timed}"), (end, end + 0.01, f"{text}\n ")]
        above = text
    return cues


def word_by_word(show):
    cues = []
    for number, (start, end, text) in enumerate(LINES):
        words = text.split()
        edges = [start + index / 2 for index in range(len(words))] + [end]
        cues += [(edges[i], edges[i + 1], show(words, i, number)) for i in range(len(words))]
    return cues


@pytest.fixture
def clips(project):
    write_video(project.source / "left.mp4", 12, fps=1)

    def read(files):
        for name, content in files.items():
            (project.source / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        project.import_()
        return [(clip.start, clip.end, *clip.narrations) for clip in project.takes["footage"].clips]

    return read


WRITTEN = {
    "rolling": ("en.vtt", vtt(rolling(LINES))),
    "rolling, as SubRip": ("en-US.srt", srt(rolling(LINES))),
    "three lines that roll up": (
        "srt",
        srt((a, b, "\n".join(line[2] for line in LINES[: n + 1])) for n, (a, b, _) in enumerate(LINES)),
    ),
    "growing": ("vtt", vtt(word_by_word(lambda words, i, n: " ".join(words[: i + 1])))),
    "growing and rolling": (
        "vtt",
        vtt(word_by_word(lambda words, i, n: f"{LINES[n - 1][2]}\n" * (n > 0) + " ".join(words[: i + 1]))),
    ),
    "highlighted words": (
        "srt",
        srt(word_by_word(lambda words, i, n: " ".join([*words[:i], f"<u>{words[i]}</u>", *words[i + 1 :]]))),
    ),
    "Whisper's table": ("tsv", tsv()),
    "Whisper's JSON": ("json", {"text": "", "segments": SEGMENTS, "language": "en"}),
    "Whisper in transformers": ("json", {"chunks": [{"timestamp": [a, b], "text": text} for a, b, text in LINES]}),
    "WhisperX's JSON": ("json", {"segments": SEGMENTS, "word_segments": [{"word": "peel", "start": 1, "end": 2}]}),
    "WhisperX's speakers": ("srt", srt((a, b, f"[SPEAKER_00]: {text}") for a, b, text in LINES)),
    "whisper.cpp's table": ("wav.csv", table("start,end,text", '{},{}," {}"', [*LINES, (10, 12, "[BLANK_AUDIO]")])),
    "whisper.cpp's speakers": ("csv", table("start,end,speaker,text", '{},{},?," {}"')),
    "whisper.cpp's JSON": (
        "json",
        {
            "result": {"language": "en"},
            "transcription": [
                {
                    "timestamps": {"from": clock(a).replace(".", ","), "to": clock(b).replace(".", ",")},
                    "offsets": {"from": round(1000 * a), "to": round(1000 * b)},
                    "text": f" {text}",
                }
                for a, b, text in LINES
            ],
        },
    ),
}


@pytest.mark.parametrize(("ending", "content"), WRITTEN.values(), ids=WRITTEN)
def test_each_tool_gives_the_same_clips(clips, ending, content):
    assert clips({f"narrations.{ending}": content}) == LINES


def test_rolling_captions_keep_a_line_that_is_said_twice_and_a_bare_number(clips):
    lines = [(0, 1, "350"), (1.01, 2, "keep stirring"), (2.01, 3, "keep stirring"), (3.01, 4, "[Music]"), (8, 9, "go")]
    assert clips({"narrations.vtt": vtt(rolling(lines))}) == [*lines[:3], lines[4]]


def test_ordinary_captions_that_repeat_or_extend_a_line_stay_as_they_are(clips):
    lines = [(0, 1, "Stir"), (1, 2, "Stir"), (2, 3, "Stir the soup"), (3, 4, "[cuts bread]")]
    assert clips({"narrations.srt": srt(lines)}) == lines


@pytest.mark.parametrize("mark", ['""', '\\"'])
def test_whisper_cpp_escapes_a_quotation_mark_in_either_way(clips, mark):
    lines = [(1, 2, 'she says "stir, then'), (2, 3, 'wait"')]
    escaped = [(a, b, text.replace('"', mark)) for a, b, text in lines]
    assert clips({"narrations.csv": table("start,end,text", '{},{}," {}"', escaped)}) == lines


def test_narrations_in_a_format_that_is_not_read_are_named(clips, project):
    clips({"narrations.en.sbv": "0:00:01.000,0:00:03.000\npeel\n"})
    assert "narrations.en.sbv: narrations are not read from this format" in project.problems["footage", None]


def test_a_quotation_may_run_over_whispers_rows(clips):
    lines = [(0, 2, '"Low heat'), (2, 4, 'and patience," she says'), (4, 6, '"Always')]
    assert clips({"narrations.tsv": tsv(lines)}) == lines


@pytest.mark.parametrize("unit", [1, 1000])
def test_the_takes_length_tells_long_clips_in_seconds_from_milliseconds(project, unit):
    write_video(project.source / "left.mp4", 900, fps=0.01)
    rows = f"0\t{300 * unit}\tKneads\n{300 * unit}\t{800 * unit}\tBakes\n"
    (project.source / "narrations.tsv").write_text("start\tend\ttext\n" + rows)
    project.import_()
    assert [clip.span for clip in project.takes["footage"].clips] == [(0, 300), (300, 800)]


@pytest.mark.parametrize("row", ["1500.0\t1.2005E+06", "1,500\t1,200,500", "1.500\t1.200.500", "1 500\t1 200 500"])
def test_milliseconds_outlast_a_spreadsheet(project, row):
    write_video(project.source / "left.mp4", 1300, fps=0.01)
    (project.source / "narrations.tsv").write_text(f"start\tend\ttext\n{row}\tKneads\n")
    project.import_()
    assert project.takes["footage"].clips[0].span == (1.5, 1200.5)


def test_a_datasets_table_may_be_in_milliseconds_too(clips):
    files = {
        "views.csv": "take,view,uri\nfootage,a,left.mp4",
        "narrations.csv": table("take,start,end,text", "footage,{},{},{}"),
    }
    assert clips(files) == LINES


def test_all_of_whispers_files_may_stay_but_two_that_differ_are_named(clips):
    files = {"txt": "peel", "vtt": vtt(LINES), "srt": srt(LINES), "tsv": tsv(), "json": {"segments": SEGMENTS}}
    assert clips({f"narrations.{ending}": content for ending, content in files.items()}) == LINES
    with pytest.raises(InputError, match=r"narrations\.tsv: narrations\.srt is there too"):
        clips({"narrations.srt": srt(LINES[:2])})


def test_two_languages_are_named_and_a_plain_name_wins(clips):
    with pytest.raises(InputError, match=r"narrations\.de\.vtt: narrations\.en\.vtt is there too"):
        clips({"narrations.de.vtt": vtt([(0, 1, "Zwiebel")]), "narrations.en.vtt": vtt([(0, 1, "onion")])})
    assert clips({"narrations.srt": srt(LINES)}) == LINES
