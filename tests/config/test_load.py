import pytest

from langview.config import load_settings, parse_assignments
from langview.errors import InputError

EXAMPLE = """\
captioners:
  - {name: small, engine: transformers, model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct}
  - {name: remote, engine: server, url: "http://127.0.0.1:8000/v1", model: my-model}
label:
  scorer: contrast
  frames: 8
  prompt: Qué hace?
train: {pose_bin_degrees: 30, pose_weight: 0.5, workers: 2}
sweep: {trials: 16}
evaluate: {judge: small}
cut: {min_shot_seconds: 2.0}
"""


def saved(tmp_path, data):
    (file := tmp_path / "config.yaml").write_bytes(data.encode() if isinstance(data, str) else data)
    return file


def test_overrides_lie_over_the_file_which_lies_over_its_preset(tmp_path):
    pairs = ["label.frames=3", "captioners.remote.model=007", "captioners.0.replicas=2", "label.prompt=Say: what # now"]
    settings = load_settings(saved(tmp_path, EXAMPLE + "preset: paper\n"), parse_assignments(pairs))
    assert (settings.label.frames, settings.label.scorer, settings.label.cider) == (3, "contrast", "paper")
    assert (settings.captioners[0].replicas, settings.captioners[1].model) == (2, "007")
    assert settings.label.prompt == "Say: what # now"


@pytest.mark.parametrize("preset", ["cpu", "gpu", "paper"])
def test_stored_settings_load_to_the_same(preset):
    settings = load_settings(preset)
    assert load_settings(settings.dump()) == settings


@pytest.mark.parametrize(
    "data",
    [
        EXAMPLE.encode("utf-8-sig"),
        EXAMPLE.encode("utf-16"),
        EXAMPLE.encode("utf-16-le"),
        EXAMPLE.encode("cp1252"),
        EXAMPLE.replace("\n", "\r\n"),
        EXAMPLE.replace("\n", "\r"),
        EXAMPLE.replace("  ", "\t"),
        EXAMPLE.replace("  ", "\xa0\xa0"),
        EXAMPLE.replace("contrast", "Contrast") + "preset: CPU\n",
        "---\n" + EXAMPLE + "report:\n  # clips: 3\n",
    ],
)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, data):
    assert load_settings(saved(tmp_path, data)) == load_settings(saved(tmp_path, EXAMPLE))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label: {frmes: 2}", r"config.yaml: unknown key `label.frmes`. The nearest is `label.frames`"),
        ("pose_weight: 2", "The nearest is `train.pose_weight`"),
        ("captioners: [{name: a, modle: b}]", "The nearest is `captioners.0.model`"),
        ("label: {frames: 0}", "`label.frames` is 0, but it should be greater than or equal to 1"),
        ("label: {}\ncut: {}\nlabel: {}", "line 3: .* `label` is given twice"),
        ("label: [", "config.yaml, line 2: this is not valid YAML"),
        ("- a", "settings are a mapping"),
        ("preset: laptop", "there is no preset 'laptop'"),
        ("captioners: [{name: a, model: b}, {name: a, model: c}]", "two captioners are named 'a'"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_settings(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("label.frames", "write it as key=value"),
        ("lable.frames=2", "--set: unknown key `lable`. The nearest is `label`"),
        ("label.frames.x=2", "plain value"),
        ("captioners.7.model=x", "the list has no item `7`"),
    ],
)
def test_a_wrong_override_is_named(pair, message):
    with pytest.raises(InputError, match=message):
        load_settings("cpu", parse_assignments([pair]))
