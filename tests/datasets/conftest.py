import pytest

import langview
from langview.workspace import Workspace


class Project:
    """A folder for footage, and a workspace to import it into."""

    def __init__(self, folder):
        self.source, self.work = folder / "footage", folder / "work"
        self.source.mkdir()

    def import_(self, source=None, *, takes=None, limit=None, refresh=False, prune=False, overwrite=False, **settings):
        overrides = {f"import.{key}": value for key, value in settings.items()}
        return langview.import_(
            source or self.source,
            self.work,
            takes=takes,
            limit=limit,
            refresh=refresh,
            prune=prune,
            overwrite=overwrite,
            overrides=overrides,
        )

    @property
    def takes(self):
        return {take.name: take for take in Workspace.open(self.work).takes()}

    @property
    def problems(self):
        reasons = {}
        for problem in Workspace.open(self.work).problems:
            reasons[problem.take, problem.view] = reasons.get((problem.take, problem.view), "") + problem.reason
        return reasons

    def files(self):
        return {path: path.stat().st_mtime_ns for path in self.work.rglob("*.parquet")}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
