"""Choosing the preset that suits the hardware."""

import importlib.util

from langview import runtime
from langview.progress import log


def preset_for_hardware() -> str:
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
