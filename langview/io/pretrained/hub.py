"""Models on the Hugging Face Hub."""

import json
import re
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from langview.errors import InputError, LangViewError, RunError, describe
from langview.io.retries import HUB_PATIENCE_SECONDS, causes, http_status, is_transient, with_retries
from langview.runtime.environment import send_no_reports

T = TypeVar("T")

_COMMIT = re.compile(r"[0-9a-f]{40}")
_INDEX = "model.safetensors.index.json"
# Weights come as safetensors only: the other formats are pickles, which can run code.
_MODEL_FILES = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]


def commit_of(model: str, revision: str | None) -> str:
    if revision and _COMMIT.fullmatch(revision):
        return revision
    return config_file(model, revision).parent.name


def config_file(model: str, revision: str | None) -> Path:
    """Give this machine's copy of `config.json`. The Hub is asked only where there is none."""

    def find(hub: Any) -> str:
        cached = hub.try_to_load_from_cache(model, "config.json", revision=revision)
        return str(cached if isinstance(cached, str) else hub.hf_hub_download(model, "config.json", revision=revision))

    return Path(_ask(model, find))


def download(model: str, commit: str, with_code: bool) -> Path:
    """Give the folder of a commit, with all its weights."""
    wanted = _MODEL_FILES + ["*.py"] * with_code

    def whole(hub: Any) -> Path:
        folder = Path(hub.snapshot_download(model, revision=commit, allow_patterns=wanted, ignore_patterns=["onnx/*"]))
        if weights_in(folder):
            return folder
        # Where it cannot list the files, the library gives whatever is cached. Listing them shows the cause.
        missing = [
            name
            for name in hub.list_repo_files(model, revision=commit)
            if name.endswith(".safetensors") and "/" not in name and not (folder / name).exists()
        ]
        if missing:
            raise ConnectionResetError(f"{missing[0]} did not arrive")
        raise InputError(f"{model}: it has no complete safetensors weights, and no other kind is loaded.")

    return _ask(model, whole)


def download_files(repository: str, revision: str | None, names: list[str]) -> Path:
    """Give a folder with those of the named files that a repository has. With no network, the last download serves."""
    folder = _ask(repository, lambda hub: hub.snapshot_download(repository, revision=revision, allow_patterns=names))
    return Path(folder)


def weights_in(folder: Path) -> list[Path]:
    """Give a snapshot's files of weights, or none where some are missing."""
    if not (folder / _INDEX).exists():
        files = sorted(folder.glob("*.safetensors"))
        return [] if any("-of-" in file.name for file in files) else files  # shards, whose index is yet to come
    files = sorted({folder / name for name in json.loads((folder / _INDEX).read_bytes())["weight_map"].values()})
    return files if all(file.exists() for file in files) else []


def count_weights(model: str, commit: str) -> int:
    counts = _ask(model, lambda hub: hub.get_safetensors_metadata(model, revision=commit)).parameter_count
    return int(sum(counts.values()))


def _ask(model: str, action: Callable[[Any], T]) -> T:
    """Run `action` on the Hub's library, which must be imported after its reports are switched off."""
    send_no_reports()
    import huggingface_hub
    from huggingface_hub import errors
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    try:
        return with_retries(lambda: action(huggingface_hub), is_transient, "The Hugging Face Hub", HUB_PATIENCE_SECONDS)
    except LangViewError:
        raise
    except errors.GatedRepoError as error:
        raise InputError(
            f"{model}: this model is gated. Accept its terms on its page of the Hugging Face Hub, and set HF_TOKEN "
            "to a token of that account, on every node."
        ) from error
    except errors.NotASafetensorsRepoError as error:
        raise InputError(f"{model}: it has no safetensors weights, and no other kind is loaded.") from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{model}: the Hugging Face Hub has this model, but not that `revision` of it.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{model}: this is no folder, and the Hugging Face Hub offers you no such model. "
            "A private one needs HF_TOKEN."
        ) from error
    except Exception as error:
        raise _failure(model, error) from error


def _failure(model: str, error: Exception) -> RunError:
    status = http_status(error)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return RunError(f"{model}: could not be downloaded (HTTP {status}). Check HF_TOKEN and its rights.")
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return RunError(
            f"{model}: could not be downloaded, since the Hugging Face Hub limits your requests (HTTP 429). "
            "Set HF_TOKEN on every node, which raises the limit, or try again later."
        )
    *_, first = causes(error)  # the library's own error says only that the file is not in the cache
    cause = f"HTTP {status}" if status else describe(first)[:200]
    return RunError(
        f"{model}: could not be downloaded ({cause}). Check the name and the network. "
        "`langview download`, on a machine that has a network, serves those that have none."
    )
