"""Footage as people have it, read into takes. See docs/footage.md and docs/datasets.md."""

from langview.datasets.one_take import read_one_take

__all__ = ["read_one_take"]
