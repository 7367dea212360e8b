"""Where the outputs behind the baselines lie, as `evaluate` last settled it. Reading them then needs no model."""

from pydantic import ValidationError

from langview.records import Record
from langview.workspace import Workspace
from langview.workspace.files import damaged, json_bytes, read_json


class Term(Record):
    """One stored answer about each clip of each view, and its weight in a baseline's score."""

    key: str
    query: str
    weight: float = 1.0


class Sources(Record):
    format: int = 1
    baselines: dict[str, list[Term]]
    """An answer that is text counts by its number of words."""


def save_sources(workspace: Workspace, sources: Sources) -> None:
    (workspace.root / "evaluation" / "sources.json").write_bytes(json_bytes(sources.model_dump(mode="json")))


def read_sources(workspace: Workspace) -> Sources:
    file = workspace.root / "evaluation" / "sources.json"
    try:
        return Sources.model_validate(read_json(file) or {"baselines": {}})
    except ValidationError as error:
        raise damaged(file) from error
