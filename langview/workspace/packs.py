"""The parts of many short views in one zip file, so that a dataset of episodes does not make a file for each.

Every short view has a place in one order, by its file's fingerprint and then its second in that file. A pack is named
after its first and last place, so a reader finds a view's pack in the listing of one shard, with no index to keep.
"""

import functools
import io
import uuid
import zipfile
from collections.abc import Iterator, Mapping

from langview.io import Location
from langview.keys import digest
from langview.records import View
from langview.workspace.files import damaged

_LONGEST_SECONDS = 60
_SHARDS = 64
_HEADER_BYTES = 30
"""What a zip file has before a member's name."""


def place_of(view: View) -> str:
    """Give a text by which the spans of one file sort in order of time. It follows from the view's key."""
    file = digest(view.files[0].fingerprint)[:10]
    return f"{int(file, 16) % _SHARDS:02}{file}{int(view.files[0].file_start):07}"


def may_be_packed(view: View) -> bool:
    """A longer view's outputs are read without looking for a pack."""
    return view.duration <= _LONGEST_SECONDS


def shard_of(place: str) -> str:
    return place[:2]


class Packs:
    """Like the parts in them, packs are immutable and appear whole."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def write(self, first: str, last: str, parts: Mapping[str, bytes]) -> None:
        """Store parts, named `VIEW_KEY/NAME`, of views whose places lie from `first` to `last` in one shard."""
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as pack:
            for name, data in parts.items():
                pack.writestr(name, data)
        (self._folder / shard_of(first) / f"{first}-{last}-{uuid.uuid4().hex}.zip").write_bytes(buffer.getvalue())

    def parts(self, view: View) -> Iterator[Location]:
        if not may_be_packed(view):
            return
        place = place_of(view)
        for pack in (entry.location for entry in (self._folder / shard_of(place)).entries()):
            first, _, rest = pack.name.partition("-")
            if first <= place <= rest.partition("-")[0] and pack.suffix == ".zip":
                yield from (pack.member(*member) for member in _members(pack).get(view.key, ()))


@functools.lru_cache(maxsize=1024)
def _members(pack: Location) -> dict[str, list[tuple[str, int, int]]]:
    """Give, by view's key, each part's name, first byte and size."""
    found: dict[str, list[tuple[str, int, int]]] = {}
    try:
        with pack.open() as file, zipfile.ZipFile(file) as listing:
            for member in listing.infolist():
                key, _, name = member.filename.partition("/")
                first = member.header_offset + _HEADER_BYTES + len(member.filename)
                found.setdefault(key, []).append((name, first, member.file_size))
    except zipfile.BadZipFile as error:
        raise damaged(pack) from error
    return found
