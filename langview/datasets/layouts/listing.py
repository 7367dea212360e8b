"""One look at a folder, shared by all who have questions about it."""

from collections.abc import Collection, Sequence

from langview.errors import InputError
from langview.storage import Location
from langview.workspace import Workspace

_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_MADE_BY_THE_SYSTEM = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found")


class Listing:
    def __init__(self, folder: Location, ignored: Collection[Location] = ()) -> None:
        entries = [entry for entry in folder.entries() if entry.location.name not in _MADE_BY_THE_SYSTEM]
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
        """Find files in any letter case, also under the doubled ending that Windows hides, as in `steps.csv.txt`."""
        stems = {stem, *(stem + suffix for suffix in suffixes)}
        found = [file for file in self.files if file.stem.casefold() in stems and file.suffix in suffixes]
        return sorted(found, key=lambda file: suffixes.index(file.suffix))

    def table(self, stem: str, suffixes: Sequence[str]) -> Location | None:
        """Find the one file that holds a table, if there is one."""
        found = self.named(stem, suffixes)
        # A text file beside a proper table is somebody's notes.
        found = [file for file in found if file.suffix != ".txt"] or found
        if len(found) > 1:
            raise InputError(f"{found[0]}: {found[1].name} is there too. Keep one, or rename the other.")
        if not found and (sheets := self.named(stem, _SPREADSHEETS)):
            raise InputError(f"{sheets[0]}: save this spreadsheet as {stem}.csv.")
        return found[0] if found else None
