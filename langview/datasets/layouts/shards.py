"""Tar shards: which files a source names, and where each member's bytes lie. Nothing is unpacked."""

import itertools
import math
import re
import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from langview.errors import InputError
from langview.io import Location

_SHARD = re.compile(r"(.+)\.(?:tar|(tar\.(?:gz|bz2|xz|zst)|tgz))", re.IGNORECASE | re.DOTALL)
_BRACES = re.compile(r"\{(\d+\.\.\d+|[^{},]*(?:,[^{},]*)+)\}")
_UNPACKERS = {b"\x1f\x8b": "gunzip", b"BZh9": "bunzip2", b"\xfd7zXZ": "unxz", b"\x28\xb5\x2f\xfd": "unzstd"}
_MOST_SHARDS = 1_000_000
_MOST_PADDING_BYTES = 1 << 20


class DamagedShard(Exception):
    """The message gives the cause without the shard's name."""


def shard_stem(file: Location) -> str | None:
    """Give a shard's name without its ending, or None for any other file."""
    return match[1] if (match := _SHARD.fullmatch(file.name)) else None


def names_shards(source: Location) -> bool:
    """Say whether a source is one shard, or several in the form `name-{000..099}.tar`."""
    return shard_stem(source) is not None and bool(_BRACES.search(source.uri) or source.is_file())


def folder_of_shards(source: Location) -> Location:
    """Give the innermost folder that holds all the shards that a source names."""
    return Location(_BRACES.split(source.uri)[0] + "*").parent


def expand_braces(source: Location) -> list[Location]:
    pieces = _BRACES.split(source.uri)
    choices = [_choices(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
    if not 0 < math.prod(map(len, choices)) <= _MOST_SHARDS:
        raise InputError(f"{source}: the braces must name from 1 to {_MOST_SHARDS:,} shards, as in {{000..099}}.")
    return [Location(uri) for uri in dict.fromkeys(map("".join, itertools.product(*choices)))]


def _choices(text: str) -> list[str]:
    if "," in text:
        return text.split(",")
    first, last = text.split("..")
    return [str(number).zfill(len(first)) for number in range(int(first), int(last) + 1)[: _MOST_SHARDS + 1]]


def members(stream: BinaryIO, size: int) -> Iterator[tarfile.TarInfo]:
    """Yield a shard's plain files, reading only their headers. If DamagedShard follows, the last may be cut short."""
    head, whole_until = stream.read(8), 0
    for magic, program in _UNPACKERS.items():
        if head.startswith(magic):
            raise DamagedShard(f"a compressed shard cannot be read in place. Make it a plain .tar with `{program}`")
    stream.seek(0)
    try:
        with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8", errors="backslashreplace") as tar:
            for member in tar:
                if member.isreg() and not member.issparse() and member.size >= 0:
                    yield member
                if not 0 <= member.size <= size - member.offset_data:
                    raise tarfile.ReadError
                whole_until = member.offset_data + member.size
            # tarfile takes a damaged header for the end, where a whole tar has only zeros.
            stream.seek(tar.offset)
            if not 0 < size - tar.offset <= _MOST_PADDING_BYTES or any(stream.read()):
                raise tarfile.ReadError
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError):
        if not whole_until:
            raise DamagedShard("the shard is damaged from its start, or is no tar file") from None
        raise DamagedShard(f"the shard is damaged or cut short after byte {whole_until:,} of {size:,}") from None
