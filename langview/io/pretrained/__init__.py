"""Finding pretrained weights: on the Hugging Face Hub, in a folder, or in a bucket."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

from langview import runtime
from langview.errors import InputError
from langview.io import Location
from langview.io.pretrained import hub, stored
from langview.io.pretrained.stored import cache_folder
from langview.keys import digest

__all__ = ["cache_folder", "count_weights", "fetch", "identify", "import_transformers", "is_stored", "read_config"]


def is_stored(model: str) -> bool:
    """Tell a file or folder from a name on the Hub."""
    return model.startswith(("s3://", "/", ".", "~")) or os.path.exists(model)


def identify(model: str, revision: str | None = None) -> str:
    """Name the exact weights: a commit on the Hub, or a hash of a folder that is the same wherever it lies.

    For a key that a workspace stores, use `Workspace.identity_of`.
    """
    return stored.content_hash(Location.of(model)) if is_stored(model) else hub.commit_of(model, revision)


def fetch(model: str, revision: str | None = None, *, with_code: bool = False) -> Path:
    """Give a model's local path, downloading it first unless this machine has it.

    `with_code` brings a Hub model's Python files too, for a user who has set `trust_remote_code`.
    """
    if is_stored(model):
        return stored.local_copy(Location.of(model))
    commit = identify(model, revision)
    # A snapshot folder exists as soon as its first file does, so a note marks those that are whole.
    note = cache_folder() / "downloaded" / digest(model, commit, *["code"] * with_code)
    if note.exists() and hub.weights_in(known := Path(note.read_text())):
        return known
    folder = hub.download(model, commit, with_code)
    Location.of(note).write_bytes(str(folder).encode())
    return folder


def count_weights(model: str, revision: str | None = None) -> int:
    """Count a model's parameters, to plan memory. Only the headers of its files are read, so nothing is downloaded."""
    if is_stored(model):
        return stored.count_weights(Location.of(model))
    commit = identify(model, revision)
    cached = hub.weights_in(hub.config_file(model, commit).parent)
    return sum(stored.count_weights(Location.of(file)) for file in cached) or hub.count_weights(model, commit)


def read_config(model: str, revision: str | None = None) -> dict[str, Any]:
    """Read a model's `config.json`, without downloading its weights."""
    file = Location.of(model) / "config.json" if is_stored(model) else Location.of(hub.config_file(model, revision))
    try:
        config = json.loads(file.read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"{model}: there is no model here, for it has no config.json.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: this is not JSON ({error}).") from error
    if not isinstance(config, dict):
        raise InputError(f"{file}: a model's configuration must be a JSON object.")
    return config


def import_transformers() -> Any:
    """Give the library, which is quiet unless the user asked for `--verbose`."""
    import transformers

    if not runtime.is_verbose():
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
    # We use these older names, which every release that we admit takes: vLLM 0.32 pins one that lacks the newer.
    warnings.filterwarnings("ignore", "`(past_key_values|gradient_checkpointing_enable)` is deprecated", FutureWarning)
    return transformers
