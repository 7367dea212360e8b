"""Typed settings. Each section has a module, which also holds that section's part of each preset."""

from langview.config.load import ConfigLike, Overrides, load_settings, parse_assignments
from langview.config.settings import Settings

__all__ = ["ConfigLike", "Overrides", "Settings", "load_settings", "parse_assignments"]
