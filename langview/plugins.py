"""All that the author of a plug-in imports. docs/plugins.md has a worked example. Nothing here imports torch or Ray."""

from langview.config.captioners import CaptionerSettings
from langview.config.section import UNKEYED, Section
from langview.errors import InputError, RunError
from langview.inference.stage import Answer, ModelLost, ReplicaResources, Request
from langview.io.pretrained import fetch
from langview.labeling.scorers import SCORERS, Scorer
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.engines import ENGINES, Engine
from langview.records import Clip, Take

__all__ = [
    "CAPTION",
    "ENGINES",
    "SCORERS",
    "UNKEYED",
    "Answer",
    "CaptionerSettings",
    "Clip",
    "Engine",
    "InputError",
    "ModelLost",
    "ReplicaResources",
    "Request",
    "RunError",
    "Scorer",
    "Section",
    "Take",
    "fetch",
]
