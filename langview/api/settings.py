"""The settings of a verb that runs models."""

from langview.api.presets import preset_for_hardware
from langview.config import ConfigLike, Overrides, Settings, load_settings


def settings_for_hardware(config: ConfigLike, overrides: Overrides) -> Settings:
    """Load the settings. Where they name no preset, the hardware decides, and the choice is announced."""
    return load_settings(config, overrides, preset_for_hardware)
