"""The demo rig: synthetic multi-camera footage whose true visibility is known."""

from langview.datasets.rig.folder import VISIBLE, is_rig, read_visibility, render_rig

__all__ = ["VISIBLE", "is_rig", "read_visibility", "render_rig"]
