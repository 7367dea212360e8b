"""What a study keeps: each comparison's pairs, and a file for each answer, so that none is ever half written."""

from collections.abc import Callable
from typing import Literal, TypeVar

from pydantic import Field

from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.parallel import thread_map
from langview.records import Record, Take
from langview.workspace import Run
from langview.workspace.files import json_bytes, read_irreplaceable

FORMAT_VERSION = 1

Choice = Literal["left", "right", "tie"]
Stored = TypeVar("Stored", bound=Record)


class Pair(Record):
    take: str
    start: float
    end: float
    view: str
    """The method's choice."""
    against: str
    """The other method's."""

    @property
    def key(self) -> str:
        return digest(self.take, self.start, self.end, self.view, self.against)

    def footage(self, take: Take) -> str:
        """Name what the two views show, which an import may change under the same names."""
        return digest({view.name: view.key for view in take.views if view.name in (self.view, self.against)})


class Comparison(Record):
    format: int = FORMAT_VERSION
    method: str
    against: str
    seed: int
    clips: int
    """The clips for which both methods have a view."""
    same: int
    """Of those, how many give both the same view. They are never shown."""
    pairs: tuple[Pair, ...]
    shown_with: tuple[str, ...] = ()
    """The keys of all comparisons that judges get mixed with it."""
    footage: dict[str, str] = Field(default_factory=dict)
    """By the key of each pair: what it showed when it was drawn."""

    @property
    def key(self) -> str:
        return digest(self.method, self.against, self.seed)


class Answer(Record):
    format: int = FORMAT_VERSION
    judge: str
    pair: Pair
    left: str
    """The view that was on the left."""
    choice: Choice
    seconds: float
    """From the start of playing to the answer."""
    number: int = 0
    """Counts the judge's pairs in the order in which they were first answered. Older files have none."""

    @property
    def outcome(self) -> Literal["win", "loss", "tie"]:
        if self.choice == "tie":
            return "tie"
        return "win" if (self.choice == "left") == (self.left == self.pair.view) else "loss"


class _Latest(Record):
    seed: int


class Store:
    def __init__(self, run: Run, on_unreadable: Callable[[InputError], object] | None = None) -> None:
        """With `on_unreadable`, a file that cannot be read is passed over, and that function gets the error."""
        self.folder = run.folder / "study"
        self._on_unreadable = on_unreadable

    def latest_seed(self) -> int:
        """Give the seed of the study that was served last. Older ones do not say, and then it is the lowest."""
        latest = self._read(self.folder / "latest.json", _Latest)
        return latest.seed if latest else min((each.seed for each in self.begun()), default=0)

    def save_latest_seed(self, seed: int) -> None:
        (self.folder / "latest.json").write_bytes(json_bytes(_Latest(seed=seed).model_dump()))

    def comparisons(self) -> list[Comparison]:
        files = (entry.location / "pairs.json" for entry in self.folder.entries() if entry.is_dir)
        found = filter(None, (self._read(file, Comparison) for file in files))
        return sorted(found, key=lambda each: (each.method, each.against, each.seed))

    def save(self, comparison: Comparison) -> None:
        (self.folder / comparison.key / "pairs.json").write_bytes(json_bytes(comparison.model_dump()))

    def begun(self) -> list[Comparison]:
        """Give the comparisons that have an answer, and those whose pairs were still to come beside them."""
        stored = self.comparisons()
        keys = {key for each in stored if self._answer_files(each) for key in (each.key, *each.shown_with)}
        return [each for each in stored if each.key in keys]

    def answers(self, comparison: Comparison, judge: str | None = None) -> list[Answer]:
        prefix = "" if judge is None else digest(judge)
        files = [file for file in self._answer_files(comparison) if file.name.startswith(prefix)]
        return list(filter(None, thread_map(lambda file: self._read(file, Answer), files, self.folder.threads)))

    def record(self, comparison: Comparison, answer: Answer) -> None:
        """Save an answer, in place of the judge's earlier one to that pair."""
        file = self.folder / comparison.key / "answers" / f"{digest(answer.judge)}-{answer.pair.key}.json"
        file.write_bytes(json_bytes(answer.model_dump()))

    def _answer_files(self, comparison: Comparison) -> list[Location]:
        files = (entry.location for entry in (self.folder / comparison.key / "answers").entries())
        return [file for file in files if file.suffix == ".json"]

    def _read(self, file: Location, kind: type[Stored]) -> Stored | None:
        try:
            return _read(file, kind)
        except InputError as error:
            if self._on_unreadable is None:
                raise
            self._on_unreadable(error)
            return None


def _read(file: Location, kind: type[Stored]) -> Stored | None:
    advice = "this file of the study is damaged. Restore it, or delete it and lose what it held."
    return read_irreplaceable(file, kind, FORMAT_VERSION, "the study", advice)
