"""LoRA adapters: applied by vLLM where it can, and otherwise merged into a copy of the model."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.io import pretrained
from langview.keys import digest
from langview.models.captioners.loading import load_processor, load_weights, merge_adapter
from langview.models.captioners.node_lock import one_at_a_time

_RANKS_OFFERED = (8, 16, 32, 64, 128, 256, 320, 512)
# vLLM silently leaves out what lies before the language model, and gives no likelihoods through `lm_head`.
_NOT_A_LANGUAGE_LAYER = re.compile("lm_head|embed_tokens|vision|visual|connector|projector")


@dataclass(frozen=True)
class Adapter:
    folder: Path
    engine_arguments: dict[str, Any] | None
    """None where it must be merged."""


def read_adapter(name: str) -> Adapter:
    file = pretrained.fetch(name) / "adapter_model.safetensors"
    try:
        with safe_open(file, "numpy") as weights:
            keys = weights.keys()
            rank = max((min(weights.get_slice(key).get_shape()) for key in keys), default=0)
    except (OSError, SafetensorError) as error:  # vLLM and peft would fall back on a pickle
        raise InputError(f"{name}: there is no readable {file.name}.") from error
    layers = {re.sub(r"\.lora_[AB]\.weight$", "", key) for key in keys}
    is_plain_lora = layers.isdisjoint(keys) and 0 < rank <= _RANKS_OFFERED[-1]
    if not is_plain_lora or any(map(_NOT_A_LANGUAGE_LAYER.search, layers)):
        return Adapter(file.parent, None)
    arguments = {
        "enable_lora": True,
        "max_lora_rank": next(offered for offered in _RANKS_OFFERED if offered >= rank),
        # Left to itself vLLM makes room on `lm_head` too, which breaks likelihoods even where it is unused.
        "lora_target_modules": sorted({layer.rpartition(".")[2] for layer in layers}),
    }
    return Adapter(file.parent, arguments)


def merged_model(captioner: CaptionerSettings, model: Path, adapter: Adapter) -> Path:
    """Give a folder with the adapter merged in. It is made once on each node."""
    weights = pretrained.identify(captioner.model, captioner.revision), pretrained.identify(str(adapter.folder))
    target = pretrained.cache_folder() / "merged" / digest(*weights, captioner.precision)
    with one_at_a_time(target.name):
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                base = load_weights(captioner, model)
                whole = Path(scratch) / "model"
                merge_adapter(base, str(adapter.folder)).save_pretrained(whole)
                load_processor(captioner, model).save_pretrained(whole)
                if not target.exists():  # another node may share this cache
                    whole.rename(target)
    return target
