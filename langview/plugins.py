"""All that the author of a plug-in imports. docs/plugins.md has a worked example. Nothing here imports torch or Ray."""

from langview.config.captioners import CaptionerSettings
from langview.config.section import UNKEYED, Section
from langview.datasets.layouts import LAYOUTS
from langview.datasets.layouts.listing import Layout, Listing
from langview.datasets.plan import Narration, TakePlan, ViewPlan
from langview.errors import InputError, RunError
from langview.inference.stage import Answer, ModelLost, ReplicaResources, Request
from langview.io import Location
from langview.io.pretrained import fetch
from langview.labeling.scorers import SCORERS, Scorer
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.engines import ENGINES, Engine
from langview.models.encoders.backbones import ENCODERS, Backbone
from langview.records import Clip, Take

__all__ = [
    "CAPTION",
    "ENCODERS",
    "ENGINES",
    "LAYOUTS",
    "SCORERS",
    "UNKEYED",
    "Answer",
    "Backbone",
    "CaptionerSettings",
    "Clip",
    "Engine",
    "InputError",
    "Layout",
    "Listing",
    "Location",
    "ModelLost",
    "Narration",
    "ReplicaResources",
    "Request",
    "RunError",
    "Scorer",
    "Section",
    "Take",
    "TakePlan",
    "ViewPlan",
    "fetch",
]
