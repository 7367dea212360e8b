"""Text as editors and spreadsheets save it.

A code page is named by the user, never guessed: charset-normalizer misread 5 of 10 one-row tables.
"""

import json
import re

from langview.errors import InputError
from langview.io.location import Location

_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)


def line_error(file: Location, line: int, cause: str) -> InputError:
    return InputError(f"{file}, line {line}: {cause}")


def decode_text(file: Location, data: bytes, encoding: str | None = "utf-8") -> str:
    """Read Unicode, with every kind of line end turned into a line feed.

    `encoding` is for a file that is not. Pass `import.encoding` even if it is unset, so that an error offers it.
    """
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")):
        raise InputError(f"{file}: this is a spreadsheet's or a word processor's own format. Save it as CSV or text.")
    text = re.sub(r"\r+\n|\r", "\n", _decoded(file, data, encoding)).replace("\ufeff", "").rstrip("\0\x1a")
    if "\0" in text:
        raise line_error(file, text.count("\n", 0, text.index("\0")) + 1, "this is not text.")
    # What is pasted from a chat keeps its fence. Its lines stay, empty, so that line numbers hold.
    text = _FENCE.sub("", text) if text.lstrip().startswith("```") else text
    if not text.strip():
        raise InputError(f"{file}: the file is empty, as a failed export or copy leaves it. Fill it, or do without it.")
    return text


def _decoded(file: Location, data: bytes, encoding: str | None) -> str:
    unicode = json.detect_encoding(data)  # UTF-8, UTF-16 or UTF-32, by the first four bytes
    try:
        return data.decode(unicode)
    except UnicodeDecodeError as error:
        if unicode != "utf-8":
            raise InputError(f"{file}: the file begins as Unicode, but is damaged. Save it again as UTF-8.") from None
        line = data.count(b"\n", 0, error.start) + 1
    advice = 'Save the file as UTF-8 (in Excel, "CSV UTF-8")'
    if encoding is None:
        offer = "name its code page, as in `--set import.encoding=cp1252` for Western Europe"
        raise line_error(file, line, f"the text is not Unicode. {advice}, or {offer}.")
    try:
        return data.decode(encoding)
    except UnicodeError:
        raise line_error(file, line, f"the text is not {encoding.upper()}. {advice}.") from None
