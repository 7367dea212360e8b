"""The preset, and whether a model fits, follow from the kind of GPU."""

import pytest

import langview
from langview import runtime
from langview.config.settings import preset_for_hardware
from langview.errors import InputError
from langview.io import pretrained
from langview.runtime import capacity
from langview.runtime.hardware import GIB, Gpu, Hardware, Node
from tests.support import standin
from tests.support.here import without_ray
from tests.support.videos import write_take

P100 = Gpu("Tesla P100", 16 * GIB, (6, 0))
T4 = Gpu("Tesla T4", 15 * GIB, (7, 5))
RTX_3060 = Gpu("RTX 3060", 12 * GIB, (8, 6))
RTX_8000 = Gpu("Quadro RTX 8000", 48 * GIB, (7, 5))
L4 = Gpu("L4", int(22.5 * GIB), (8, 9))
HEAD = Node(0, 0, 0)


def cluster_of(*cards):
    return Hardware((HEAD, *(Node(8, 1, 64 * GIB, card) for card in cards)), can_grow=True, autoscales=True)


def use(monkeypatch, hardware, once_grown=None):
    monkeypatch.setattr(runtime, "current_hardware", lambda *_: hardware)
    monkeypatch.setattr(capacity, "wait_for", lambda *_: once_grown or hardware)
    monkeypatch.setattr(runtime, "connect", lambda: pytest.fail("Ray was started"))


@pytest.mark.parametrize(
    ("cards", "preset"),
    [([L4], "gpu"), ([T4], "gpu-small"), ([RTX_3060], "gpu-small"), ([RTX_8000], "gpu-small"), ([L4, T4], "gpu-small")],
)
def test_a_cluster_with_no_gpu_yet_gets_the_preset_of_the_least_card_that_comes(monkeypatch, cards, preset):
    use(monkeypatch, cluster_of(), cluster_of(*cards))
    assert preset_for_hardware() == preset


def test_a_cluster_of_cards_that_are_too_old_is_refused_and_not_given_the_small_model(monkeypatch):
    use(monkeypatch, cluster_of(P100))
    with pytest.raises(InputError, match=r"Tesla P100, 16 GiB, no bfloat16\) is too small or too old"):
        preset_for_hardware()


@pytest.fixture
def work(tmp_path):
    langview.import_(write_take(tmp_path / "take", clips=2), tmp_path / "work")
    return tmp_path / "work"


@pytest.mark.parametrize(
    ("card", "precision", "message"),
    [
        (RTX_3060, "auto", r"needs at least 17.8 GiB, and it may use 10.2 GiB of the GPU \(RTX 3060"),
        (RTX_8000, "bfloat16", "it computes in bfloat16, which the GPU"),
    ],
)
def test_a_model_that_cannot_run_on_the_card_is_refused_before_its_download(
    monkeypatch, work, card, precision, message
):
    use(monkeypatch, cluster_of(card))
    monkeypatch.setattr(pretrained, "count_weights", lambda *_: 9_000_000_000)
    monkeypatch.setattr(pretrained, "read_config", lambda *_: {})
    monkeypatch.setattr(pretrained, "fetch", lambda *_: pytest.fail("the model was downloaded"))
    large = {"name": "large", "engine": "vllm", "model": "maker/large", "revision": "0" * 40, "precision": precision}

    with pytest.raises(InputError, match=message):
        langview.label(work, config={"preset": "gpu", "captioners": [large], "label": {"scorer": "likelihood"}})


def test_a_private_ray_with_no_gpu_refuses_at_once(monkeypatch, work):
    without_ray(monkeypatch)
    with pytest.raises(InputError, match=r"standin needs 1 replica\(s\) of 1 GPU\(s\).* 0 GPU\(s\) on 1 node"):
        langview.label(work, config=standin.config(gpus=1))
