"""A checkpoint is one safetensors file, whole or absent, with the state of the run as JSON in its header."""

import io
import json
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from pydantic import BaseModel

from langview.errors import RunError
from langview.io import Location
from langview.records import Problem
from langview.workspace.files import damaged

if TYPE_CHECKING:
    from torch import Tensor

_MAX_HEADER_BYTES = 100_000_000  # the limit of the format
_STATE_KEY = "standing"  # its name in stored checkpoints
_UNREADABLE = "unreadable "

History: TypeAlias = list[dict[str, int | float | None]]


class TrainState(BaseModel):
    """How far a run has come."""

    history: History = []
    """For each epoch, from 1: `epoch`, `kept_epoch`, `steps`, `seconds`, and the `train_` and `validation_` means."""
    kept_epoch: int = 0
    """The epoch whose weights are the result so far."""
    finished: bool = False
    step: int = 0
    """Steps done of the epoch under way, with their `sums` and `seconds`."""
    sums: dict[str, tuple[float, float]] = {}
    seconds: float = 0.0
    loss_scale: dict[str, float | int] = {}
    notes: dict[str, Any] = {}
    """The task's own."""

    @property
    def kept(self) -> dict[str, float | None]:
        return self.history[self.kept_epoch - 1]

    @property
    def problems(self) -> list[Problem]:
        """The views of which the task could not read some clip."""
        return [Problem(**note) for name, note in self.notes.items() if name.startswith(_UNREADABLE)]


def unreadable_note(stage: str, take: str, view: str, reason: str) -> dict[str, Any]:
    """Give what a task adds to its notes for the view to be among `TrainState.problems`."""
    return {f"{_UNREADABLE}{take}/{view}": {"take": take, "view": view, "stage": stage, "reason": reason}}


def write_checkpoint(file: Location, state: TrainState, parts: Mapping[str, Mapping[str, "Tensor"]]) -> None:
    tensors = {f"{part}/{name}": tensor for part in parts for name, tensor in parts[part].items()}
    file.write_bytes(tensor_bytes(tensors, {_STATE_KEY: json.dumps(state.model_dump())}))


def read_state(file: Location) -> TrainState | None:
    """Read a checkpoint's header, without torch. None where there is no checkpoint."""
    try:
        with file.open() as source:
            return _read_header(file, source)
    except FileNotFoundError:
        return None


def read_checkpoint(file: Location) -> tuple[TrainState, dict[str, dict[str, "Tensor"]]] | None:
    from safetensors import SafetensorError
    from safetensors.torch import load

    try:
        data = file.read_bytes()
        tensors = load(data)
    except FileNotFoundError:
        return None
    except SafetensorError as error:
        raise damaged(file) from error
    parts: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = tensor
    return _read_header(file, io.BytesIO(data)), parts


def read_result(file: Location) -> tuple[TrainState, dict[str, "Tensor"]]:
    """Give how training ended, and the weights that it kept."""
    found = read_checkpoint(file)
    if found is None:
        raise RunError(f"{file}: training left no checkpoint here. The workers must share the workspace.")
    return found[0], found[1].get("kept", {})


def tensor_bytes(tensors: Mapping[str, "Tensor"], metadata: dict[str, str] | None = None) -> bytes:
    from safetensors.torch import save

    return save(snapshot(tensors), metadata)


def snapshot(tensors: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
    """Copy tensors to the CPU, so that none shares memory with the model or with another."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


def _read_header(file: Location, source: IO[bytes]) -> TrainState:
    length = min(int.from_bytes(source.read(8), "little"), _MAX_HEADER_BYTES)
    try:
        return TrainState.model_validate(json.loads(json.loads(source.read(length))["__metadata__"][_STATE_KEY]))
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(file) from error
