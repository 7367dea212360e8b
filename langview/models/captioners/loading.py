"""What the engines share when they load a model: its files, its processor, and whose fault a failure is."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError, LangViewError, RunError, describe
from langview.io import pretrained

# By name, since they come from libraries that only some engines import: vLLM, and the Hub's checks of a config.json.
_REFUSALS = {"TypeError", "ValueError", "VLLMValidationError", "StrictDataclassError"}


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


def load_weights(captioner: CaptionerSettings, folder: Path, **options: Any) -> Any:
    """Load the model in transformers, which by itself would make up any weight that the files lack."""
    import transformers

    # Otherwise a weight of the wrong shape raises a RuntimeError, as a bad GPU does.
    reporting = {"output_loading_info": True, "ignore_mismatched_sizes": True}
    options = {"dtype": captioner.precision, **options, **reporting, "trust_remote_code": trusts_code(captioner)}
    auto: Any = transformers.AutoModelForImageTextToText
    model, report = auto.from_pretrained(folder, use_safetensors=True, **options)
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
