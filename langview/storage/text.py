"""Text as editors and spreadsheets save it."""

import codecs
import re

from langview.errors import InputError
from langview.storage.location import Location

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Another code page read as Windows-1252: a word of accented letters only, or Mac Roman's accents inside a word.
_NOT_WESTERN = re.compile(
    rb"[\xc0-\xff]{4}|[\x80-\xff]{6}|[a-z][\x82\x83\x86-\x8c\x8e\x98\x9f][a-z ]|[\x81\x8d\x8f\x90\x9d]"
)


def line_error(file: Location, line: int, cause: str) -> InputError:
    return InputError(f"{file}, line {line}: {cause}")


def decode_text(file: Location, data: bytes) -> str:
    """Read UTF-8, UTF-16 or Windows-1252, with every kind of line end turned into a line feed."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")):
        raise InputError(f"{file}: this is a spreadsheet's or a word processor's own format. Save it as CSV or text.")
    text = re.sub(r"\r+\n|\r", "\n", _decoded(file, data)).replace("\ufeff", "").rstrip("\0\x1a")
    if "\0" in text:
        raise line_error(file, text.count("\n", 0, text.index("\0")) + 1, "this is not text.")
    return text


def _decoded(file: Location, data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    even, odd = data[0:400:2].count(0), data[1:400:2].count(0)
    if encoding is None and max(even, odd) > 2 + 4 * min(even, odd):
        encoding = "utf-16-be" if even > odd else "utf-16-le"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        if encoding:
            raise InputError(f"{file}: the file begins as {encoding.upper()}, but is damaged or is not text.") from None
    # Line by line, because a file that two programs wrote to can be in both encodings.
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    return "".join(_western(file, number, line) for number, line in enumerate(lines, 1))


def _western(file: Location, number: int, line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        if _NOT_WESTERN.search(line):
            cause = "the text is not UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8."
            raise line_error(file, number, cause) from None
        return line.decode("cp1252")
