"""Choosing CUDA, Apple's GPU or the CPU, and the precision that it is quick at."""

import contextlib

import torch

from langview.config.train import Device, Precision
from langview.errors import InputError, RunError
from langview.runtime.hardware import cpu_has_bfloat16, gpu_is_only_declared, installed_gpus


def choose_device(wanted: Device = "auto", *, alone: bool = True) -> torch.device:
    """Give this process's device. Apple's GPU has no collectives, so it serves only a process that works `alone`."""
    present = {"cuda": torch.cuda.is_available(), "mps": alone and torch.backends.mps.is_available(), "cpu": True}
    kind = next(kind for kind in present if present[kind]) if wanted == "auto" else wanted
    if kind == "cuda" and not present[kind] and gpu_is_only_declared():
        kind = "cpu"
    if kind == "cuda" and not present[kind] and installed_gpus():
        raise RunError(
            "this machine has a GPU, but torch cannot use it. Its driver may be too old, or the card faulty."
        )
    if not present[kind]:
        raise InputError(f"`train.device` is {kind!r}, but torch finds no such device for this worker.")
    return torch.device("cuda", torch.cuda.current_device()) if kind == "cuda" else torch.device(kind)


def choose_dtype(wanted: Precision, device: torch.device) -> torch.dtype:
    """Give the type to compute in. Emulated bfloat16 is slower than float32, so `auto` never takes it."""
    if wanted != "auto":
        return {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}[wanted]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and cpu_has_bfloat16() else torch.float32


def mixed_precision(device: torch.device, dtype: torch.dtype) -> contextlib.AbstractContextManager[object]:
    return contextlib.nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)
