"""Text and JSON files, within the limits on size."""

import contextlib
import functools
import json
import re
from collections import Counter
from typing import Any

from langview.datasets import limits
from langview.datasets.values import quoted
from langview.errors import InputError
from langview.io import Location
from langview.io.text import decode_text, line_error

_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(_STRING + r"|(?://|#).*|/\*[^*]*+\*/")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])")


def read_text(file: Location, limit: int = limits.TAKE_FILE_BYTES, encoding: str | None = "utf-8") -> str:
    return decode_text(file, limits.read_within(file, limit), encoding)


def parse_json(file: Location, text: str, first_line: int = 1, *, refuses_repeats: bool = False) -> Any:
    """Parse JSON, allowing the comments and last commas that people type into it."""
    pairs = functools.partial(_without_repeats, file) if refuses_repeats else None
    try:
        with contextlib.suppress(json.JSONDecodeError):
            return json.loads(text, object_pairs_hook=pairs, strict=False)
        if len(text) <= limits.TAKE_FILE_BYTES:
            for extra in (_COMMENT, _LAST_COMMA):
                text = extra.sub(lambda match: match[1] or re.sub(r".", " ", match[0]), text)
        return json.loads(text, object_pairs_hook=pairs, strict=False)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON: {error.msg[0].lower()}{error.msg[1:].removesuffix(' at')}"
        raise line_error(file, first_line + error.lineno - 1, f"{cause} (column {error.colno}).") from None
    except (RecursionError, ValueError):
        raise line_error(file, first_line, "the JSON is nested too deeply, or holds an endless number.") from None


def read_json(file: Location, limit: int = limits.DATASET_FILE_BYTES) -> Any:
    return parse_json(file, read_text(file, limit))


def _without_repeats(file: Location, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{file}: {quoted(key)} is given twice.")
    return members
