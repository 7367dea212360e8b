"""Finding pretrained weights: on the Hugging Face Hub, in a folder, or in a bucket."""

import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from langview.environment import send_no_reports
from langview.errors import InputError, RunError, describe
from langview.keys import digest
from langview.storage import Location

T = TypeVar("T")

_LARGEST_HEADER_BYTES = 100_000_000  # the limit of the safetensors format
_COMMIT = re.compile(r"[0-9a-f]{40}")
# Weights come as safetensors only: the other formats are pickles, which can run code.
_MODEL_FILES = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]


def is_stored(model: str) -> bool:
    """Tell a file or folder from a name on the Hub."""
    return model.startswith(("s3://", "/", ".", "~")) or os.path.exists(model)


def identify(model: str, revision: str | None = None) -> str:
    """Name the exact weights: a commit on the Hub, or a hash of a folder that is the same wherever it lies."""
    if is_stored(model):
        root = Location.of(model)
        files = [root] if root.is_file() else list(root.walk())
        if not files:
            raise InputError(f"{root}: there is no model here.")
        return digest([(file.uri.removeprefix(root.uri), file.fingerprint()) for file in files])
    if revision and _COMMIT.fullmatch(revision):
        return revision
    send_no_reports()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def commit() -> str:
        cached = try_to_load_from_cache(model, "config.json", revision=revision)
        config = cached if isinstance(cached, str) else hf_hub_download(model, "config.json", revision=revision)
        return Path(config).parent.name

    return _from_hub(model, commit)


def fetch(model: str, revision: str | None = None) -> Path:
    """Give a model's local path, downloading it first unless this machine has it."""
    if is_stored(model):
        return _stored_copy(Location.of(model))
    send_no_reports()
    from huggingface_hub import snapshot_download

    commit = identify(model, revision)
    # A snapshot folder exists as soon as its first file does, so a note marks those that are whole.
    note = cache_folder() / "downloaded" / digest(model, commit)
    if note.exists() and any((known := Path(note.read_text())).glob("*.safetensors")):
        return known
    folder = Path(
        _from_hub(
            model,
            lambda: snapshot_download(model, revision=commit, allow_patterns=_MODEL_FILES, ignore_patterns=["onnx/*"]),
        )
    )
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"{model}: no safetensors weights were found. With no network, run `langview download` first.")
    Location.of(note).write_bytes(str(folder).encode())
    return folder


def count_weights(model: str, revision: str | None = None) -> int:
    """Count a model's parameters, to plan memory. Only the headers of its files are read, so nothing is downloaded."""
    if is_stored(model):
        root = Location.of(model)
        if not root.exists():
            raise InputError(f"{root}: there is no model here.")
        files = [root] if root.is_file() else [entry.location for entry in root.entries()]
        return sum(_count_in(file) for file in files if file.suffix == ".safetensors")
    commit = identify(model, revision)
    if cached := _cached_weights(model, commit):
        return sum(_count_in(Location.of(file)) for file in cached)
    from huggingface_hub import get_safetensors_metadata

    return sum(_from_hub(model, lambda: get_safetensors_metadata(model, revision=commit)).parameter_count.values())


def read_config(model: str, revision: str | None = None) -> dict[str, Any]:
    """Read a model's `config.json`, without downloading its weights."""
    if is_stored(model):
        file = Location.of(model) / "config.json"
    else:
        commit = identify(model, revision)
        send_no_reports()
        from huggingface_hub import hf_hub_download

        file = Location.of(_from_hub(model, lambda: hf_hub_download(model, "config.json", revision=commit)))
    try:
        config = json.loads(file.read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"{model}: there is no model here, for it has no config.json.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: this is not JSON ({error}).") from error
    if not isinstance(config, dict):
        raise InputError(f"{file}: a model's configuration must be a JSON object.")
    return config


def _count_in(file: Location) -> int:
    length = min(int.from_bytes(file.read_range(0, 8), "little"), _LARGEST_HEADER_BYTES)
    try:
        header = json.loads(file.read_range(8, 8 + length))
        return sum(math.prod(tensor["shape"]) for name, tensor in header.items() if name != "__metadata__")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: this is not a safetensors file.") from error


def _cached_weights(model: str, commit: str) -> list[Path]:
    """Give a commit's files of weights if this machine has them all."""
    send_no_reports()
    from huggingface_hub import try_to_load_from_cache

    index = try_to_load_from_cache(model, "model.safetensors.index.json", revision=commit)
    names = json.loads(Path(index).read_bytes())["weight_map"].values() if isinstance(index, str) else []
    files = [try_to_load_from_cache(model, name, revision=commit) for name in {*names} or {"model.safetensors"}]
    return [Path(str(file)) for file in files] if all(isinstance(file, str) for file in files) else []


def cache_folder() -> Path:
    """Give LangView's own cache. All that it holds can be made again."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "langview"
    return Path(os.environ.get("LANGVIEW_CACHE") or default)


def _stored_copy(source: Location) -> Path:
    if source.is_local:
        if not source.exists():
            raise InputError(f"{source}: there is no model here. On a cluster, every node must be able to read it.")
        return Path(source.uri)
    target = cache_folder() / "models" / identify(source.uri)
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=target.parent))
        try:
            source.copy_to(Location.of(scratch / source.name))
            scratch.rename(target)
        except OSError:
            if not target.exists():  # otherwise another replica on this node was quicker
                raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return next(target.iterdir())


def _from_hub(model: str, action: Callable[[], T]) -> T:
    from huggingface_hub import errors
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    try:
        return action()
    except errors.NotASafetensorsRepoError as error:
        raise InputError(f"{model}: it has no safetensors weights, and no other kind is loaded.") from error
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError) as error:
        raise InputError(f"{model}: this is no folder, and the Hugging Face Hub offers you no such model.") from error
    except Exception as error:
        raise RunError(
            f"{model}: could not be downloaded ({describe(error)[:200]}). Check the name and the network. "
            "`langview download`, on a machine that has a network, serves those that have none."
        ) from error
