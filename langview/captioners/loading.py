"""What the engines share when they load a model: its files, its processor, and whose fault a failure is."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langview import models
from langview.config.captioners import CaptionerSettings
from langview.errors import InputError, LangViewError, RunError, describe


def trusts_code(captioner: CaptionerSettings) -> bool:
    """Say whether the Python files that come with the model may run."""
    return captioner.engine_args.get("trust_remote_code") is True


def model_folder(captioner: CaptionerSettings) -> Path:
    return models.fetch(captioner.model, captioner.revision)


def load_processor(captioner: CaptionerSettings, folder: Path) -> Any:
    import transformers

    return transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=trusts_code(captioner))


def load_weights(captioner: CaptionerSettings, folder: Path, **options: Any) -> Any:
    """Load the model in transformers, which by itself would make up any weight that the files lack."""
    import transformers

    options = {"dtype": captioner.precision, **options, "trust_remote_code": trusts_code(captioner)}
    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        folder, use_safetensors=True, output_loading_info=True, **options
    )
    if missing := report["missing_keys"]:
        raise InputError(f"{captioner.model}: its files lack {len(missing)} weight(s), such as {min(missing)}.")
    return model


@contextlib.contextmanager
def load_errors(captioner: CaptionerSettings) -> Iterator[None]:
    """Raise InputError where the settings or the model's files are refused, and RunError where a retry may help."""
    try:
        yield
    except LangViewError:
        raise
    except Exception as error:
        # transformers reports a missing file as an OSError with no number. One from the disk or the network has a
        # number or a cause.
        lacks_a_file = type(error) is OSError and error.errno is None and error.__cause__ is None
        if lacks_a_file or isinstance(error, TypeError | ValueError):
            raise InputError(f"{captioner.model} cannot be loaded as set: {describe(error)[:400]}") from error
        raise RunError(f"{captioner.model} did not load on this node: {describe(error)[:400]}") from error
