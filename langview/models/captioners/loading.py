"""What the engines share in loading a model: its files, its processor, its memory, and whose fault a failure is."""

import contextlib
import fcntl
import json
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from safetensors import SafetensorError, safe_open

from langview.config.captioners import CaptionerSettings
from langview.config.section import UNKEYED, Section
from langview.errors import InputError, LangViewError, RunError, describe
from langview.io import pretrained
from langview.keys import digest
from langview.runtime.hardware import GIB, Gpu

# By name, since they come from libraries that only some engines import: vLLM, and the Hub's checks of a config.json.
_REFUSALS = {"TypeError", "ValueError", "VLLMValidationError", "StrictDataclassError"}


class TransformersOptions(Section, extra="allow"):
    """Any other is an argument for `from_pretrained`."""

    packed: Annotated[bool, UNKEYED] = True
    """Score all narrations of a clip-view in one row, where the model's family allows it."""
    compile: Annotated[bool, UNKEYED] = False
    """Run the model's layers through `torch.compile`."""


def trusts_code(captioner: CaptionerSettings) -> bool:
    """Say whether the Python files that come with the model may run."""
    return captioner.engine_args.get("trust_remote_code") is True


def model_folder(captioner: CaptionerSettings) -> Path:
    """Fetch the model and check its weights. vLLM reads them in another process, which reports no cause."""
    folder = pretrained.fetch(captioner.model, captioner.revision, with_code=trusts_code(captioner))
    index = folder / "model.safetensors.index.json"
    files = {file.name for file in folder.glob("*.safetensors")}
    if index.exists():
        files = set(json.loads(index.read_bytes())["weight_map"].values())
    if not files:
        raise InputError(f"{captioner.model}: it has no safetensors weights, and no other kind is loaded.")
    for name in sorted(files):
        try:
            with safe_open(folder / name, "numpy"):
                pass
        except (FileNotFoundError, SafetensorError) as error:
            raise InputError(f"{folder / name}: this file is missing or damaged ({describe(error)}).") from error
    return folder


def load_processor(captioner: CaptionerSettings, folder: Path) -> Any:
    import transformers

    return transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=trusts_code(captioner))


def load_weights(
    captioner: CaptionerSettings, folder: Path, auto_class: str = "AutoModelForImageTextToText", /, **options: Any
) -> Any:
    """Load the model in transformers, which by itself would make up any weight that the files lack."""
    import transformers

    # Otherwise a weight of the wrong shape raises a RuntimeError, as a bad GPU does.
    reporting = {"output_loading_info": True, "ignore_mismatched_sizes": True}
    options = {"dtype": captioner.precision, **options, **reporting, "trust_remote_code": trusts_code(captioner)}
    model, report = getattr(transformers, auto_class).from_pretrained(folder, use_safetensors=True, **options)
    if missing := report["missing_keys"]:
        raise InputError(f"{captioner.model}: its files lack {len(missing)} weight(s), such as {min(missing)}.")
    if misshapen := [name for name, *_ in report["mismatched_keys"]]:
        raise InputError(f"{captioner.model}: {min(misshapen)} has another shape than its config.json gives.")
    return model


def merge_adapter(model: Any, adapter: str) -> Any:
    import peft

    folder = pretrained.fetch(adapter)
    if not (folder / "adapter_model.safetensors").exists():  # peft would fall back on a pickle
        raise InputError(f"{adapter}: there is no adapter_model.safetensors.")
    try:
        adapted = peft.PeftModel.from_pretrained(model, folder, torch_device="cpu")
    except (RuntimeError, ValueError, SafetensorError) as error:
        raise InputError(f"{adapter}: this is no adapter for this model: {describe(error)[:400]}") from error
    return adapted.merge_and_unload()


@contextlib.contextmanager
def load_errors(captioner: CaptionerSettings) -> Iterator[None]:
    """Raise InputError where the settings or the model's files are refused, and RunError where a retry may help."""
    try:
        yield
    except LangViewError:
        raise
    except Exception as error:
        if _is_final(error):
            raise InputError(f"{captioner.model} cannot be loaded as set: {describe(error)[:400]}") from error
        raise RunError(f"{captioner.model} did not load on this node: {describe(error)[:400]}") from error


def _is_final(error: Exception) -> bool:
    """When in doubt it is not: a needless retry costs minutes, and a needless stop the job."""
    if type(error) is OSError:  # transformers' word for a missing file. The disk's or the network's has a number.
        return error.errno is None and error.__cause__ is None
    if isinstance(error, ImportError):  # a package is missing. With a path, a library such as the GPU's driver is.
        return error.path is None
    return any(kind.__name__ in _REFUSALS for kind in type(error).__mro__)


_BYTES_PER_WEIGHT = {"float32": 4.0, "bfloat16": 2.0, "float16": 2.0, "auto": 2.0}
"""An engine that leaves `auto` to its workers takes at least 16 bits."""
_LEAST_BYTES_PER_QUANTIZED_WEIGHT = 0.5
_LEAST_WORKING_BYTES = GIB  # activations, and the keys and values of one prompt


def misfit(captioner: CaptionerSettings, cards: float, gpu: Gpu) -> str | None:
    """Say why a resolved captioner cannot run in the memory of so many such cards, or None if it may."""
    if captioner.precision == "bfloat16" and not gpu.has_bfloat16 and captioner.engine == "vllm":
        return f"it computes in bfloat16, which the GPU ({gpu}) lacks. Use --config gpu-small, or `precision: float16`"
    needed = _weight_bytes(captioner) + _LEAST_WORKING_BYTES
    room = cards * gpu.memory_bytes + float(captioner.engine_args.get("cpu_offload_gb", 0)) * GIB * max(1, cards)
    if needed <= room:
        return None
    return (
        f"{captioner.model} needs at least {needed / GIB:.1f} GiB, and it may use {room / GIB:.1f} GiB of the GPU "
        f"({gpu}). Use --config gpu-small, a larger card, or on vLLM more `gpus` for each replica"
    )


def _weight_bytes(captioner: CaptionerSettings) -> float:
    """Give a lower bound, so that no model that fits is refused."""
    count = pretrained.count_weights(captioner.model, captioner.revision)
    if captioner.quantization or "quantization_config" in pretrained.read_config(captioner.model, captioner.revision):
        return count * _LEAST_BYTES_PER_QUANTIZED_WEIGHT
    return count * _BYTES_PER_WEIGHT[captioner.precision]


@contextlib.contextmanager
def one_at_a_time(subject: str) -> Iterator[None]:
    """Take turns with the other replicas on this node. The lock ends with the process, however that ends."""
    lock = pretrained.cache_folder() / "locks" / digest(socket.gethostname(), subject)
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as file:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
