"""What a layout is, and the one look at a folder that all layouts share."""

import abc
import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from langview.config.footage import ImportSettings
from langview.datasets.plan import TakePlan
from langview.errors import InputError, describe
from langview.io import Entry, Location
from langview.registry import Plugin
from langview.workspace import Workspace

_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_MADE_BY_THE_SYSTEM = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found")
# A language, as in `.en-US`, or the sound's own ending, which whisper.cpp keeps.
_TAG = r"(?:\.(?!old|bak|tmp)(?:[a-z]{2,3}(?:[-_]\w+)*|mp[34]|m4a|flac))+"


class Layout(Plugin, abc.ABC):
    """A way in which footage lies on disk or in a bucket. Its `Options` come from `import.options`.

    Args:
        settings: The `import` section.

    Raises:
        InputError: The options are wrong.
    """

    def __init__(self, settings: ImportSettings) -> None:
        self.settings = settings
        self.options = self.read_options(settings.options, "import.options")

    @classmethod
    def recognises(cls, source: "Listing") -> bool:
        """Say whether a source is laid out so. One that never does is used only with `--layout`."""
        return False

    @abc.abstractmethod
    def read(self, source: "Listing") -> list[TakePlan]:
        """Find the takes, without opening a video.

        Args:
            source: The folder that the user named.

        Returns:
            Each take's views and narrations. What is wrong with one take alone goes into its `fault`.

        Raises:
            InputError: The source cannot be read.
        """


class Listing:
    """A `folder`, with the `files` and `folders` directly in it."""

    def __init__(
        self, folder: Location, ignored: Collection[Location] = (), only: Iterable[Location] | None = None
    ) -> None:
        """With `only`, the folder is not read, and counts as holding those files."""
        found = folder.entries() if only is None else [Entry(file, False) for file in only]
        entries = [entry for entry in found if entry.location.name not in _MADE_BY_THE_SYSTEM]
        self.folder = folder
        self.ignored = ignored
        self.files = [entry.location for entry in entries if not entry.is_dir]
        self.folders = [entry.location for entry in entries if entry.is_dir and entry.location not in ignored]
        self.threads = folder.threads

    @classmethod
    def of_source(cls, source: Location, ignored: Collection[Location] = ()) -> "Listing":
        if not source.is_dir():
            cause = (
                "this is a file. Name the folder that holds the take" if source.exists() else "there is no such folder"
            )
            raise InputError(f"{source}: {cause}.")
        listing = cls(source, ignored)
        if listing.is_workspace:
            raise InputError(f"{source}: this is a workspace, where a folder of footage is needed.")
        return listing

    @property
    def is_workspace(self) -> bool:
        has_imports = self.folder / "imports" in self.folders
        return bool(self.named("workspace", [".json"])) or (has_imports and Workspace.is_at(self.folder))

    def named(self, stem: str, suffixes: Sequence[str]) -> list[Location]:
        """Find files in any letter case, also under the doubled ending that Windows hides, as in `steps.csv.txt`.

        Where there is none but a text file, a name with a tag will do, as in `narrations.en.vtt`.
        """
        stems = {stem, *(stem + suffix for suffix in suffixes)}
        found = [file for file in self.files if file.stem.casefold() in stems and file.suffix in suffixes]
        if not found:
            found = [file for file in self.files if file.suffix == ".txt" and file.stem.casefold() in stems - {stem}]
        if ".vtt" in suffixes and all(file.suffix == ".txt" for file in found):
            tagged = (file for file in self.files if re.fullmatch(stem + _TAG, file.stem, re.IGNORECASE))
            found += [file for file in tagged if file.suffix in suffixes and file not in found]
        return sorted(found, key=lambda file: [*suffixes, ".txt"].index(file.suffix))

    def table(self, stem: str, suffixes: Sequence[str]) -> Location | None:
        """Find the one file that holds a table, if there is one."""
        found = self.tables(stem, suffixes)
        if len(found) > 1:
            raise one_too_many(found[0], found[1])
        return found[0] if found else None

    def tables(self, stem: str, suffixes: Sequence[str]) -> list[Location]:
        found = self.named(stem, suffixes)
        # A text file beside a proper table is somebody's notes.
        found = [file for file in found if file.suffix != ".txt"] or found
        if not found and (sheets := self.named(stem, _SPREADSHEETS)):
            raise InputError(f"{sheets[0]}: save this spreadsheet as {stem}.csv.")
        return found


def one_too_many(file: Location, other: Location) -> InputError:
    return InputError(f"{file}: {other.name} is there too. Keep one, or rename the other.")


@contextlib.contextmanager
def expecting(file: Location, dataset: str) -> Iterator[None]:
    """Turn any surprise in the shape of a file into one line that names it."""
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file}: this is not laid out as {dataset}'s is ({describe(error)[:120]}).") from error
