import pytest

from langview.config import load_settings
from langview.errors import InputError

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
    ],
)
def test_a_secret_in_the_settings_is_refused_without_being_quoted(captioner):
    with pytest.raises(InputError, match=next(iter(captioner))) as caught:
        load(**captioner)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("url", ["127.0.0.1:8000/v1", "ftp://example.com", "http://", "http://[::1"])
def test_a_url_must_be_a_web_address(url):
    with pytest.raises(InputError, match="`url` must be an address such as"):
        load(url=url)


def test_more_than_one_gpu_must_be_a_whole_number():
    with pytest.raises(InputError, match=r"`gpus` is 1\.5"):
        load(gpus=1.5)
