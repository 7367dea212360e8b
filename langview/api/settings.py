"""Choosing the preset for a verb that runs models."""

import importlib.util

from langview import runtime
from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.progress import log


def settings_for_hardware(config: ConfigLike, overrides: Overrides) -> Settings:
    """Load the settings. Where they name no preset, the hardware decides, and the choice is announced."""
    return load_settings(config, overrides, _preset_for_hardware)


def _preset_for_hardware() -> str:
    gpus = runtime.hardware().gpus
    if not gpus:
        log.info("Preset: cpu (there is no GPU).")
        return "cpu"
    # A cluster's head need not have vLLM for its GPU workers to.
    if not runtime.joins_a_cluster() and importlib.util.find_spec("vllm") is None:
        log.info("Preset: cpu (there is a GPU, but the gpu preset needs the `vllm` extra).")
        return "cpu"
    log.info("Preset: gpu (%g GPU%s).", gpus, "" if gpus == 1 else "s")
    return "gpu"
