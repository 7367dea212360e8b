import traceback
from typing import Annotated

import pytest

from langview.config import load_settings, parse_assignments
from langview.config.section import UNKEYED, Section, Shapes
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
        EXAMPLE.replace("\n", "\r\n"),
        EXAMPLE.replace("\n", "\r"),
        EXAMPLE.replace("  ", "\t"),
        EXAMPLE.replace("  ", "\xa0\xa0"),
        EXAMPLE.replace("contrast", "Contrast") + "preset: CPU\n",
        f"```yaml\n{EXAMPLE}```\n",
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


def aliases(width, levels):
    lists = [f"&a{level + 1} [{', '.join([f'*a{level}'] * width)}]" for level in range(levels)]
    return f"[&a0 x, {', '.join(lists)}]"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        pytest.param(aliases(10, 10), "with aliases written out, the settings need more than 1 MiB", id="wide"),
        pytest.param(aliases(1, 2000), "nested more than 32 levels deep", id="long"),
        pytest.param("[&a [*a]]", "nested more than 32 levels deep", id="endless"),
        pytest.param("[" * 5000 + "]" * 5000, "nested more than 32 levels deep", id="deep"),
        pytest.param("[2020-13-45]", "looks like a date or a number", id="date"),
    ],
)
def test_yaml_past_the_limits_is_refused_in_a_file_and_in_an_override(tmp_path, value, message):
    with pytest.raises(InputError, match=f"config.yaml.*{message}"):
        load_settings(saved(tmp_path, f"cut: {{pin: {value}}}"))
    with pytest.raises(InputError, match=f"--set cut.pin: .*{message}"):
        parse_assignments([f"cut.pin={value}"])


def test_a_key_with_thousands_of_dots_is_refused():
    with pytest.raises(InputError, match="more than 32 levels deep"):
        load_settings("cpu", {"captioners.0.engine_args" + ".a" * 5000: 1})


def test_aliases_and_merges_serve_within_the_limits(tmp_path):
    text = "captioners:\n- &first {name: a, model: m, frames: 3}\n- {<<: *first, name: b}"
    assert [(each.name, each.frames) for each in load_settings(saved(tmp_path, text)).captioners] == [
        ("a", 3),
        ("b", 3),
    ]


MISTYPED = ["{a: {b: hunter2}", "{a: *hunter2}", "{a: !hunter2 b}", "{a: !!int hunter2}", "{a: !!bool hunter2}"]
MISTYPED += ["{a: !hunter2!x b}", "[a: hunter2]", "a:hunter2", "{a:hunter2, a:hunter2}"]


@pytest.mark.parametrize(
    "pair",
    [
        *(f"captioners.0.engine_args={value}" for value in MISTYPED),
        "captioners.0.engine_args.Authorization: Basic hunter2",
        "captioners.0.engine_args.Authorization: Basic hunter2==",
        "captioners.0.api_key:hunter2==",
        "captioners={name: a, api_key: hunter2}",
        "captioners=name: a, api_key: hunter2",
        "hunter2",
    ],
)
def test_a_mistyped_override_is_not_quoted(pair):
    with pytest.raises(InputError) as caught:
        load_settings("cpu", parse_assignments([pair]))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("value", MISTYPED)
def test_a_mistyped_file_is_not_quoted(tmp_path, value):
    with pytest.raises(InputError) as caught:
        load_settings(saved(tmp_path, f"captioners:\n- name: a\n  model: m\n  engine_args: {value}"))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_setting_shapes_its_sections_result_unless_it_is_marked():
    class Scorer(Section):
        weight: float = 0.5
        batch: Annotated[int, UNKEYED] = 8
        frames: Annotated[int, Shapes("features")] = 2

    assert Scorer().recipe() == Scorer(batch=1, frames=9).recipe() == {"weight": 0.5}
    assert Scorer().recipe("features") == {"weight": 0.5, "frames": 2}
    assert Scorer(frames=3).recipe("features", exclude_defaults=True) == {"frames": 3}


@pytest.mark.parametrize("typed", ["0.9", "0.90", ".9"])
def test_a_decimal_for_an_engine_is_a_number_however_it_is_typed(typed):
    settings = load_settings("gpu", parse_assignments([f"captioners.0.engine_args.gpu_memory_utilization={typed}"]))
    assert settings.captioners[0].engine_args["gpu_memory_utilization"] == 0.9
