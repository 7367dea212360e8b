"""`score`, and the metrics behind it."""

import io
import itertools
import json
import shutil
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import langview
from langview.datasets.readers.scores import read_caption_file
from langview.errors import InputError, RunError
from langview.io import Location
from langview.metrics import java, meteor, resources
from langview.metrics.java import ptb_tokenize
from langview.metrics.meteor import meteor15, meteor_nltk
from tests.support.resources import hide_resources, need_resources


def scored(tmp_path, rows, metrics=None):
    file = tmp_path / "captions.jsonl"
    file.write_text(
        "".join(json.dumps(dict(zip(("caption", "references", "take"), row, strict=False))) + "\n" for row in rows)
    )
    return langview.score(file, overrides={"evaluate.metrics": metrics})


def real_rows(sample_data, count):
    """Each clip's caption is the narration of the clip before. All with a line break are among them."""
    groups = pq.read_table(sample_data / "ego_exo4d_scores" / "clips.parquet")["narrations"].to_pylist()
    rows = [(before[0], group) for before, group in itertools.pairwise(groups)]
    return [row for index, row in enumerate(rows) if index < count or "\n" in "".join([row[0], *row[1]])]


@pytest.mark.slow
def test_cider_and_meteor_equal_pycocoevalcaps_on_real_narrations(sample_data, tmp_path, monkeypatch):
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    need_resources(resources.find_java)
    monkeypatch.setenv("PATH", str(Path(resources.find_java()).parent), prepend=":")
    odd = [("", ["He cuts."]), ("He cuts ||| 1 1/2 limes.", ["He ||| cuts 1 1/2 lemons."]), ("He cuts.", ["..."])]
    rows = odd + real_rows(sample_data, 300)
    captions = PTBTokenizer().tokenize({index: [{"caption": row[0]}] for index, row in enumerate(rows)})
    references = PTBTokenizer().tokenize({i: [{"caption": text} for text in row[1]] for i, row in enumerate(rows)})

    ours = scored(tmp_path, rows, "cider,meteor")

    assert ours.cider == pytest.approx(Cider().compute_score(references, captions)[0], abs=1e-12)
    assert ours.meteor == Meteor().compute_score(references, captions)[0]
    assert 0.1 < ours.meteor < 0.9


@pytest.mark.slow
def test_odd_text_and_a_read_only_install_do_not_break_the_tokenizer():
    need_resources(resources.find_java)
    package = Path(java.jar("tokenizer"))
    before = package.stat().st_mtime_ns  # root can write anywhere, so look for the trace of a write
    texts = ["One\r\ntwo\u2028three\x0cfour.", "", "...", "Ünï (切る) \ud800", "x <a", "href='y'> z", "The end!"]
    tokens = ptb_tokenize(texts)
    assert (tokens[:4], tokens[6:]) == (["one two three four", "", "", "ünï -lrb- 切る -rrb-"], ["the end"])
    assert package.stat().st_mtime_ns == before


def test_no_text_can_end_a_field_or_a_line_of_meteors_protocol(tmp_path, monkeypatch):
    (tmp_path / "java").write_text(f"#!/bin/sh\nread -r line\nprintf %s \"$line\" > '{tmp_path}/line'\nyes 1\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    meteor15(["a |||||| b\r\nc"], [["d\n||| e", ""]])
    assert (tmp_path / "line").read_text() == "SCORE ||| d e |||  ||| a b c"


def test_a_java_that_fails_is_quoted(tmp_path, monkeypatch):
    (tmp_path / "java").write_text("#!/bin/sh\necho 'Could not reserve the heap' >&2\nexit 1\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for call in (lambda: meteor15(["a"], [["a"]]), lambda: ptb_tokenize(["a", "b"])):
        with pytest.raises(RunError, match=r"stopped early. Java said: Could not reserve the heap"):
            call()


@pytest.mark.slow
def test_nltks_meteor_equals_that_with_nltks_own_wordnet_reader(sample_data, tmp_path, monkeypatch):
    from nltk.corpus.reader.wordnet import WordNetCorpusReader
    from nltk.translate.meteor_score import meteor_score

    class Reader(WordNetCorpusReader):
        """Debian's copy lacks two files that synonyms do not need."""

        def open(self, file):
            return io.StringIO("".join(f"{i} x 1\n" for i in range(45))) if file == "lexnames" else super().open(file)

        def map_wn(self):
            return None

    need_resources(resources.find_wordnet)
    root = resources.find_wordnet()
    if isinstance(root, Path):
        root = str(shutil.copytree(root, tmp_path / "wordnet"))
        monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    with warnings.catch_warnings(action="ignore"):
        theirs = Reader(root, None)
    rows = [*real_rows(sample_data, 100), ("a big car", ["a large auto"])]

    expected = [meteor_score([text.split() for text in group], text.split(), wordnet=theirs) for text, group in rows]
    assert meteor_nltk(*zip(*rows, strict=True)).tolist() == expected
    ours = meteor.WordNet()
    for word in {"geese", "better", "galore", *(word for text, _ in rows for word in text.split())}:
        names = {lemma.name() for synset in theirs.synsets(word) for lemma in synset.lemmas()}
        assert {synonym.name() for synonym in ours.synsets(word)} == names


@pytest.mark.slow
def test_the_ious_compare_lemmas_without_stop_words_and_take_the_best_reference(tmp_path):
    need_resources(resources.find_spacy_model)
    rows = [
        # Verbs 1/2, nouns {chef, onion} of {chef, onion, pot} 2/3, chunks {chef} of four.
        ("The chef chopped a red onion.", ["A dog barks.", "The chef washes\nthe pot and chops the Onions."]),
        ("", ["It is."]),
    ]
    result = scored(tmp_path, rows, ["v_iou", "n_iou", "nc_iou"])
    assert (result.v_iou, result.n_iou, result.nc_iou) == pytest.approx((1 / 4, 1 / 3, 1 / 8))


def test_the_papers_cider_counts_words_by_take_and_has_a_tenth_of_the_scale(tmp_path):
    first, second = "she stirs a pot", "he turns the wheel"
    rows = [(first, [first], "x"), (second, [second], "x"), (first, [first], "y"), (first, [first], "y")]
    assert scored(tmp_path, rows, "cider_paper").cider_paper == pytest.approx((1 + 1 + 0 + 0) / 4)


def test_without_java_wordnet_and_spacy_the_other_metrics_print_with_the_command(tmp_path, monkeypatch):
    hide_resources(monkeypatch, tmp_path)
    result = scored(tmp_path, [(text, [text]) for text in ("she stirs a pot", "he turns the wheel")])

    assert (result.cider, result.cider_paper) == pytest.approx((10, 1))
    assert list(result.titles.values()) == ["CIDEr (own tokens)", "CIDEr (paper)"]
    run = "In LangView's clone, run `make metrics` or"
    assert result.warnings[1:] == (
        f"No meteor: Java is missing. {run} `sudo apt-get install default-jre-headless`.",
        f"No meteor_nltk: WordNet is missing. {run} `langview download`.",
        f"No v_iou, n_iou, nc_iou: spaCy's English model is missing. {run} `python -m spacy download no_such_model`.",
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'caption,references\none,"[""it\'s"", ""b, c""]"\n,[laughs] d\n'),
        ("a.csv", 'Caption;References\r\none;"[""it\'s"", \'b, c\']"\r\n;[laughs] d\r\n'),
        (
            "a.json",
            '[{"caption": "one", "references": ["it\'s", "b, c"]}, {"caption": null, "reference": "[laughs] d"}]',
        ),
        ("a.parquet", {"caption": ["one", None], "references": [["it's", "b, c"], ["[laughs] d"]]}),
    ],
)
def test_references_are_one_text_or_a_list_in_any_format(tmp_path, name, content):
    file = tmp_path / name
    file.write_text(content) if isinstance(content, str) else pq.write_table(pa.table(content), file)
    rows = [(row.caption, row.references) for row in read_caption_file(Location.of(file))]
    assert rows == [("one", ("it's", "b, c")), ("", ("[laughs] d",))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("caption,references\na,\n", "line 2: `references` is empty"),
        ("caption,references\na,[]\n", "line 2: .* neither a text nor a list"),
        ("caption,references\na,['b' 'c']\n", "line 2: .* is not a list"),
        ("caption,references\n", "no rows"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        langview.score(tmp_path / "a.csv")
