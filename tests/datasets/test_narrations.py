import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from langview.datasets import limits
from langview.datasets.clips import narrated_clips
from langview.datasets.readers.narrations import read_narrations
from langview.datasets.readers.values import parse_number, parse_seconds, tidy
from langview.errors import InputError
from langview.io import Location

A, B = "Élise cuts, then stirs.", "She says “done”; it’s 5 €."  # noqa: RUF001
CLIPS = [(1.5, 4.0, (A,)), (3.0, 62.5, (B,))]
CLEAN = f'start,end,text\n1.5,4,"{A}"\n3,62.5,{B}\n'
SRT = f"1\n00:00:01,500 --> 00:00:04,000\n{A}\n\n2\n00:00:03,000 --> 00:01:02,500\n{B}\n"
VTT = f"WEBVTT\n\n00:01.500 --> 00:04.000\n{A}\n\n00:03.000 --> 01:02.500\n{B}\n"
RECORDS = [{"start": 1.5, "end": 4, "text": A}, {"start": 3, "end": 62.5, "text": B}]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("narrations")

    def read(content, ending="csv"):
        path = folder / f"narrations.{ending}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = narrated_clips(read_narrations(Location.of(path)), 2.0, 1e6)
        return [(clip.start, clip.end, clip.narrations) for clip in found]

    return read


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends_give_the_same_clips(clips, encoding, line_end):
    for ending, text in {"csv": CLEAN, "srt": SRT, "vtt": VTT, "jsonl": JSON_LINES}.items():
        assert clips(text.replace("\n", line_end).encode(encoding), ending) == CLIPS


def test_a_repeated_header_with_spaces_is_passed_over(clips):
    assert clips("start, end, text\n0, 1, cuts\nstart, end, text\n1, 2, stirs\n") == [
        (0, 1, ("cuts",)),
        (1, 2, ("stirs",)),
    ]


TABLES = {
    "semicolons and decimal commas": f'start;end;text\n1,5;4;{A}\n3;62,5;"{B}"\n',
    "tabs": f"start\tend\ttext\n1.5\t4\t{A}\n3\t62.5\t{B}",
    "quoted decimal commas": f'start,end,text\n"1,5","4,0","{A}"\n3,"62,5",{B}\n',
    "clock times": f'start,end,text\n0:01.5,0:00:04,"{A}"\n00:03,"00:01:02,500",{B}\n',
    "units": f'Start (s),End [sec],Text\n1.5s,4 s,"{A}"\n3,1m 2.5s,{B}\n',
    "letter case and spaces": f' START , End ,TEXT \n 1.5 , 4 , "{A}"\n3, 1:02.5, {B} \n',
    "a title": f"sep=,\nMy take: start to end,,\n\n{CLEAN}",
    "blank rows": f'start,end,text\n\n,,\n1.5,4,"{A}"\n  \n3,62.5,{B}\n,,\n\n\x1a',
    "unsorted": f'start,end,text\n3,62.5,{B}\n1.5,4,"{A}"\n',
    "other columns": f',id,text,end,note,start,\n,7,"{A}",4,x,1.5,\n,8,{B},62.5,,3,\n',
    "an unquoted comma": f"start,end,text\n1.5,4,{A}\n3,62.5,{B}\n",
    "a line break in a cell": CLEAN.replace("cuts, ", "cuts,\n"),
    "a repeated header and a comment": CLEAN.replace("\n3,", "\n# part two\nstart,end,text\n3,"),
    "a duration": f'start,duration,narration\n1.5,2.5,"{A}"\n3,59.5,{B}\n',
    "accents split off": CLEAN.replace("É", "E\u0301").replace(" then", "\xa0then"),
    "pasted from a chat": f"```csv\n{CLEAN}```\n",
    "colour codes": CLEAN.replace("cuts", "\x1b[32mcuts\x1b[0m"),
    "a row twice": CLEAN + f"3,62.5,{B}\n",
}
SUBTITLES = {
    "tags": SRT.replace("Élise", '{\\an8}<font color="red"><I>Élise</I></font>').replace("says ", "<b>says</b>\\N"),
    "several lines": SRT.replace("cuts, ", "cuts,\n"),
    "no blank lines": SRT.replace("\n\n", "\n"),
    "doubled line ends": SRT.replace("\n", "\n\n"),
    "no numbers": SRT[2:].replace("\n2\n", "\n"),
    "points and tight arrows": SRT.replace(",500", ".5").replace(" --> ", "-->"),
    "an empty cue": SRT + "\n3\n00:02:00,000 --> 00:02:01,000\n\n",
    "unsorted": "\n\n".join(reversed(SRT.split("\n\n"))),
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_a_table_as_typed_gives_the_same_clips(clips, text):
    assert clips(text) == CLIPS


@pytest.mark.parametrize("text", SUBTITLES.values(), ids=SUBTITLES)
def test_subtitles_as_typed_give_the_same_clips(clips, text):
    assert clips(text, "srt") == CLIPS


def test_webvtt_notes_names_settings_and_voices_are_not_narration(clips):
    text = (
        "WEBVTT - a title\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nintro\n"
        f"00:01.500 --> 00:04.000 align:start\n<v Ann><c.loud>&Eacute;lise</c> <00:02.000>{A[6:]}</v>\n\n"
        f"NOTE check this\nlater\n\nsecond cue\n00:03.000 --> 01:02.500\n{B}\n\nNOTE the end\n"
    )
    assert clips(text, "vtt") == CLIPS


def test_json_and_parquet_give_the_same_clips(clips):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(RECORDS), sink)
    assert clips(sink.getvalue(), "parquet") == CLIPS
    for document in (RECORDS, {"language": "en", "segments": RECORDS}, {"rows": RECORDS}):
        assert clips(json.dumps(document), "json") == clips(json.dumps(document, indent=1), "json") == CLIPS


@pytest.mark.parametrize(
    "text", ["玉ねぎを切る", "Режет лук", "يقطع البصل", "प्याज़ काटता है", "x < 3 & y > 2", '"Done" she says']
)
def test_any_script_and_any_sign_stays_as_it_is(clips, text):
    expected = [(0, 1, (text,))]
    assert clips(f"start,end,text\n0,1,{text}".encode("utf-16")) == clips(f"0:00 --> 0:01\n{text}", "srt") == expected


@pytest.mark.parametrize(
    ("content", "ending", "message"),
    [
        ("start,end,text\n0,1,a\n21,12,b", "csv", r"line 3: the clip ends \(12.0 s\) before it starts \(21.0 s\)"),
        ('start,end,text\n0,1,"a\nb"\nsoon,2,c', "csv", "line 4: `start` is 'soon', which is not a time"),
        ("start,end,text\n0,,a", "csv", "line 2: `end` is empty"),
        ("start,end,text\nnan,1,a", "csv", "line 2: .* not a time"),
        ("start,end,text\n-1,1,a", "csv", "line 2: .* negative"),
        ("start,end,text\n0,1e12,a", "csv", "line 2: .* beyond the limit"),
        ("start,end,text\n0,1:75,a", "csv", "line 2: .* 60 or more"),
        ("start,end,text\n0,00:00:01:12,a", "csv", "line 2: .* timecode"),
        ("start,end,text\n1,5,2,5,a", "csv", "line 2: the row has 5 cells"),
        ("start,end,text\n0:01,500,0:02,500,a", "csv", "line 2: the row has 5 cells"),
        ('start,end,text\n0.5,"1,250",a', "csv", "line 2: .* may be in thousands"),
        ('start,end,text\n900,950,a\n"1,250","1,300",b', "csv", "line 3: .* may be in thousands"),
        ('start,end,text\n0,1,"a\n1,2,b\n', "csv", "line 2: a quotation mark"),
        ('start,end,text\n0,1,"a\n1,2,cuts 5"\n', "csv", "line 2: a quotation mark"),
        ("0,1,a\n", "csv", "line 1: a header with the columns"),
        ("Title\nstart (ms),end (ms),text\n0,1000,a", "csv", "line 2: a header with the columns"),
        ("start,end,text,Text\n0,1,a,b", "csv", "line 1: two columns"),
        ("start,end,text\n0,1,Режет лук".encode("cp1251"), "csv", "line 2: .* Save the file as UTF-8"),
        ("start,end,text\n0,1,the café's".encode("mac_roman").replace(b"'", b""), "csv", "line 2: .* UTF-8"),
        (b"PK\x03\x04...", "csv", "Save it as CSV"),
        (f"start,end,text\n0,1,{'a' * 10_001}", "csv", "line 2: .* the limit is 10,000"),
        (SRT.replace("03,000 -->", "03,000 -"), "srt", "line 6: .* needs `-->`"),
        (SRT.replace("00:00:03,000 --> 00:01:02,500", "later"), "srt", "line 6: cue 2 has 'later'"),
        (SRT.replace("00:01:02,500", "00:0x:02"), "srt", "line 6: `end`"),
        ("just some words", "srt", "line 1: no cue"),
        ('[{"start": 0, "end": 1,\n"text": "a"', "json", "line 2: this is not valid JSON"),
        (JSON_LINES + '{"text": "c"}', "jsonl", "line 3: an object with the keys"),
        ("[" * 100_000, "json", "nested too deeply"),
        ("not parquet", "parquet", "not a whole Parquet file"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_broken_or_ambiguous_file_gets_its_name_its_line_and_the_cause(clips, content, ending, message):
    with pytest.raises(InputError, match=rf"narrations\.{ending}[,:] .*{message}"):
        clips(content, ending)


def test_a_huge_file_is_refused_by_its_size_alone(tmp_path, monkeypatch):
    with open(tmp_path / "narrations.csv", "wb") as file:
        file.truncate(limits.TAKE_FILE_BYTES + 1)
    monkeypatch.setattr(Location, "read_bytes", None)
    with pytest.raises(InputError, match="the limit is 32 MiB"):
        read_narrations(Location.of(tmp_path / "narrations.csv"))


@pytest.mark.parametrize(
    "text", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1'234.5", "1.2345E+03", "\uff11234.\uff15"]
)
def test_numbers_are_read_in_any_locale(text):
    assert parse_number(text) == 1234.5


def clock(milliseconds, mark):
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{mark}{rest:03}"


@given(st.integers(0, 10**8), st.sampled_from(".,"))
def test_every_spelling_of_a_time_is_the_same_number(milliseconds, mark):
    minutes = f"{milliseconds // 60000}:{milliseconds % 60000 / 1000:06.3f}"
    for text in (clock(milliseconds, mark), minutes.replace(".", mark), str(milliseconds / 1000).replace(".", mark)):
        assert parse_seconds(text) == milliseconds / 1000


def cues(alphabet):
    spans = st.tuples(st.integers(0, 10**7), st.integers(0, 10**7)).map(sorted).map(tuple)
    return st.dictionaries(
        spans, st.text(alphabet, min_size=1, max_size=20).map(tidy).filter(bool), min_size=1, max_size=5
    )


def expected_of(cues):
    return [(start / 1000, end / 1000, (text,)) for (start, end), text in sorted(cues.items())]


@given(
    cues(st.characters(codec="utf-8") | st.sampled_from('",;#')),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.permutations(["Start", "END", "text"]),
)
def test_whatever_a_spreadsheet_writes_comes_back(clips, cues, delimiter, mark, encoding, quoting, header):
    sink = io.StringIO()
    writer = csv.DictWriter(sink, header, delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    for span, text in cues.items():
        start, end = (str(time / 1000).replace(".", mark) for time in span)
        writer.writerow({"Start": start, "END": end, "text": text})
    assert clips(sink.getvalue().encode(encoding)) == expected_of(cues)


@given(cues(st.characters(categories=["L", "N", "Zs"])))
def test_whatever_a_subtitle_editor_writes_comes_back(clips, cues):
    blocks = [f"{i}\n{clock(a, ',')} --> {clock(b, ',')}\n{text}\n" for i, ((a, b), text) in enumerate(cues.items(), 1)]
    assert clips("\n".join(blocks), "srt") == expected_of(cues)


@given(st.data(), st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b"\r", b",", b"-->", b"{", b"9" * 5000]))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(clips, data, noise):
    for ending, text in {"csv": CLEAN, "srt": SRT, "vtt": VTT, "jsonl": JSON_LINES}.items():
        content = text.encode()
        start = data.draw(st.integers(0, len(content)))
        try:
            found = clips(content[:start] + noise + content[start + data.draw(st.integers(0, 9)) :], ending)
        except InputError as error:
            assert f"narrations.{ending}" in str(error)
            assert "\n" not in str(error)
        else:
            assert all(0 <= start <= end for start, end, _ in found)
