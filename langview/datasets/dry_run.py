"""A workspace for `import --dry-run`, which is read as it is and never written to."""

from collections.abc import Sequence

from langview.io import Location
from langview.records import Problem, Take
from langview.workspace import Workspace
from langview.workspace.runs import ProblemLog


class _UnwrittenProblems(ProblemLog):
    def replace(self, stage: str, take: str, problems: Sequence[Problem]) -> None:
        pass

    def forget(self, take: str) -> None:
        pass


class UnwrittenWorkspace(Workspace):
    """It follows which takes there would be, so that the import counts as a real one does."""

    def __init__(self, root: Location) -> None:
        super().__init__(root)
        self.frozen, self.problems = self.frozen.trial(), _UnwrittenProblems(root / "problems")
        self._stored_as = {name: name for name in super().take_names()}

    def take_names(self) -> list[str]:
        return sorted(self._stored_as)

    def take(self, name: str) -> Take:
        return super().take(self._stored_as[name]).model_copy(update={"name": name})

    def save_take(self, take: Take) -> None:
        self._stored_as.setdefault(take.name, take.name)

    def delete_take(self, name: str) -> None:
        del self._stored_as[name]

    def rename_take(self, old: str, new: str) -> None:
        self._stored_as[new] = self._stored_as.pop(old)
