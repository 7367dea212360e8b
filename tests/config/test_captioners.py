import traceback

import pytest

from langview.config import load_settings
from langview.config.captioners import without_implied_key
from langview.errors import InputError
from langview.models.captioners.vllm import VllmEngine
from langview.runtime.hardware import Hardware, Node

SECRET = "sk-made-up"


def load(**captioner):
    return load_settings({"captioners": [{"name": "a", "engine": "server", "model": "m"} | captioner]})


@pytest.mark.parametrize(
    "captioner",
    [
        {"url": f"https://user:{SECRET}@example.com/v1"},
        {"url": f"user:{SECRET}@example.com/v1"},
        {"url": f"https://example.com/v1?key={SECRET}"},
        {"url": f"https://user:{SECRET}"},
        {"api_key_env": SECRET},
        {"api_key": SECRET},
        {"engine_args": {"hf_token": SECRET}},
        {"engine_args": {"extra_headers": {"Authorization": "made-up"}}},
        {"engine_args": {"a": [{"b": {"X-Api-Key": "made-up"}}]}},
        {"engine_args": {"storage": {"secretAccessKey": "made-up"}}},
        {"engine_args": {"headers": [["Authorization", "made-up"]]}},
        {"engine_args": {"headers": [["X-Auth", "made-up"]]}},
        {"engine_args": {"headers": [{"name": "X-Token", "value": "made-up"}]}},
        {"engine_args": {"headers": ["Cookie: id=made-up"]}},
        {"engine_args": {"headers": {"X-Other": "Bearer made-up"}}},
        {"engine_args": {"headers": '{"api_key": "made-up"}'}},
        {"engine_args": {"api_key:made-up": None}},
        {"engine_args": {"proxies": {"https": "http://me:made-up@example.com"}}},
        {"engine_args": "Authorization: made-up"},
    ],
)
def test_a_secret_in_the_settings_is_refused_without_being_quoted(captioner):
    with pytest.raises(InputError, match=next(iter(captioner))) as caught:
        load(**captioner)
    assert "made-up" not in "".join(traceback.format_exception(caught.value))


def test_a_models_own_tokens_are_no_secrets():
    arguments = {"max_tokens": 9, "tokenizer": "a/b", "prompt_cache_key": "c", "hf_overrides": {"eos_token": "</s>"}}
    assert load(engine_args=arguments).captioners[0].engine_args == arguments


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com:8443/v1", None),
        ("https://api.openai.com.example.com/v1", None),
        ("https://example.com/api.openai.com", None),
    ],
)
def test_unless_a_variable_is_named_only_openai_is_due_a_key(url, variable):
    assert load(url=url).captioners[0].key_variable == variable


def test_stored_settings_send_openais_key_only_if_the_user_had_named_it():
    def remembered(stored):
        return load_settings(without_implied_key(stored)).captioners[0]

    stored = load(url="https://example.com/v1", api_key_env="OPENAI_API_KEY").dump("captioners")
    assert remembered(stored).key_variable == "OPENAI_API_KEY"
    earlier = {"api_key_env": "OPENAI_API_KEY", "engine_args": {"seed": 1, "headers": {"Authorization": SECRET}}}
    stored["captioners"][0] |= earlier
    assert (remembered(stored).key_variable, remembered(stored).engine_args) == (None, {"seed": 1})


@pytest.mark.parametrize("url", ["127.0.0.1:8000/v1", "ftp://example.com", "http://", "http://[::1"])
def test_a_url_must_be_a_web_address(url):
    with pytest.raises(InputError, match="`url` must be an address such as"):
        load(url=url)


def test_no_model_of_the_small_preset_asks_for_bfloat16_of_a_card_that_is_yet_to_start():
    settings = load_settings("gpu-small")
    models = [*settings.captioners, *settings.evaluate.judges]
    assert {VllmEngine.prepare(model, Hardware((Node(0, 0, 0),))).precision for model in models} == {"float16"}


def test_more_than_one_gpu_must_be_a_whole_number():
    with pytest.raises(InputError, match=r"`gpus` is 1\.5"):
        load(gpus=1.5)
