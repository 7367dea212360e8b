"""All state of a project, as Parquet and JSON files under one folder or prefix. See docs/workspace.md."""

from langview.workspace.cache import OutputCache
from langview.workspace.outputs import Outputs, Value
from langview.workspace.results import TakeLabels, TakeSelections
from langview.workspace.runs import Run
from langview.workspace.workspace import Picked, Workspace

__all__ = ["OutputCache", "Outputs", "Picked", "Run", "TakeLabels", "TakeSelections", "Value", "Workspace"]
