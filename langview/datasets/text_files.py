"""Text and JSON files, within the limits on size."""

import json
from collections.abc import Callable
from typing import Any

from langview.datasets import limits
from langview.storage import Location
from langview.storage.text import decode_text, line_error


def read_text(file: Location, limit: int = limits.TAKE_FILE_BYTES) -> str:
    return decode_text(file, limits.read_within(file, limit))


def parse_json(
    file: Location, text: str, first_line: int = 1, pairs: Callable[[list[tuple[str, Any]]], Any] | None = None
) -> Any:
    try:
        return json.loads(text, object_pairs_hook=pairs, strict=False)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON: {error.msg[0].lower()}{error.msg[1:].removesuffix(' at')}"
        raise line_error(file, first_line + error.lineno - 1, f"{cause} (column {error.colno}).") from None
    except (RecursionError, ValueError):
        raise line_error(file, first_line, "the JSON is nested too deeply, or holds an endless number.") from None


def read_json(file: Location, limit: int = limits.DATASET_FILE_BYTES) -> Any:
    return parse_json(file, read_text(file, limit))
