"""Sending each epoch's measures to Weights & Biases, MLflow and TensorBoard's hyperparameter view.

Ray's integrations are called from the driver, so that they also serve a training that starts no Ray, and no key has to
reach a worker. Keys and addresses come from the trackers' own variables, and are never stored.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Protocol
from urllib.parse import urlsplit

from langview.config.sweep import TrackSettings
from langview.errors import InputError, describe
from langview.io import Location
from langview.runtime.environment import send_no_reports
from langview.runtime.progress import log
from langview.training.checkpoints import History


@dataclass(eq=False)
class _Trial:
    """One training, as Ray's logger callbacks look at a trial."""

    name: str
    group: str
    project: str
    config: dict[str, Any]
    logs: Location
    local_path: str = ""

    @property
    def evaluated_params(self) -> dict[str, Any]:
        return {key: "null" if value is None else value for key, value in self.config.items()}

    def init_local_path(self) -> None:
        pass

    def __str__(self) -> str:
        return self.name


class _Logger(Protocol):
    def log(self, epoch: int, measures: dict[str, float]) -> None: ...

    def end(self, failed: bool) -> None: ...


class _Wandb:
    """`WandbLoggerCallback` needs Ray, and puts the key into a runtime environment, which Ray shows and logs."""

    def __init__(self, trial: _Trial) -> None:
        from ray.air.integrations.wandb import setup_wandb

        names: dict[str, Any] = {"project": trial.project, "group": trial.group, "name": trial.name}
        own: dict[str, Any] = {"reinit": "create_new", "resume": None, "settings": {"console": "off", "silent": True}}
        self._run = setup_wandb(trial.config, **names, **own)

    def log(self, epoch: int, measures: dict[str, float]) -> None:
        self._run.log(measures, step=epoch)

    def end(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))


class _Callback:
    def __init__(self, callback: Any, trial: _Trial) -> None:
        self._callback, self._trial = callback, trial
        callback.setup()
        callback.log_trial_start(trial)

    def log(self, epoch: int, measures: dict[str, float]) -> None:
        self._callback.log_trial_result(epoch, self._trial, measures | {"training_iteration": epoch})

    def end(self, failed: bool) -> None:
        self._callback.log_trial_end(self._trial, failed)


class _Mlflow(_Callback):
    def __init__(self, trial: _Trial) -> None:
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        uri, tags = os.environ[_MLFLOW_URI], {"group": trial.group}
        super().__init__(MLflowLoggerCallback(uri, experiment_name=trial.project, tags=tags), trial)


class _TensorBoard(_Callback):
    """It writes to a scratch folder, since the logs may lie in a bucket."""

    def __init__(self, trial: _Trial) -> None:
        from ray.tune.logger import TBXLoggerCallback

        self._scratch = tempfile.TemporaryDirectory(prefix="langview-")
        trial.local_path = self._scratch.name
        super().__init__(TBXLoggerCallback(), trial)

    def end(self, failed: bool) -> None:
        with self._scratch as scratch:
            super().end(failed)
            (folder := self._trial.logs / "hparams").delete_tree()
            Location.of(scratch).copy_to(folder)


_MLFLOW_URI = "MLFLOW_TRACKING_URI"
_LOGGERS: dict[str, Callable[[_Trial], _Logger]] = {"wandb": _Wandb, "mlflow": _Mlflow, "tensorboard": _TensorBoard}


class Trackers:
    """Those that one call reports to. One that fails is named and dropped, and the training goes on."""

    def __init__(self, settings: TrackSettings, group: str) -> None:
        """Refuse, before any work is done, a tracker that is not installed or has no address."""
        for name in settings.to:
            if name != "tensorboard" and find_spec(name) is None:
                raise InputError(f"`track.to` has {name}, which is not installed: pip install 'langview[{name}]'.")
        if "mlflow" in settings.to and not os.environ.get(_MLFLOW_URI):
            raise InputError(f"`track.to` has mlflow. Set {_MLFLOW_URI} to its server, such as http://127.0.0.1:5000.")
        self._names: list[str] = list(dict.fromkeys(settings.to))
        self._project, self._group = settings.project, group

    def start(self, name: str, settings: Mapping[str, Any], logs: Location) -> "TrackedRun":
        """Begin a run in each. `settings` are dumped sections, and `logs` is the training's folder for TensorBoard."""
        trial, loggers = _Trial(name, self._group, self._project, dict(_flat(settings)), logs), {}
        for tracker in list(self._names):
            send_no_reports()
            with self.guarded(tracker):
                loggers[tracker] = _LOGGERS[tracker](trial)
        return TrackedRun(self, loggers)

    def is_in_use(self, tracker: str) -> bool:
        return tracker in self._names

    @contextlib.contextmanager
    def guarded(self, tracker: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._names.remove(tracker)
            reason = describe(error)
            if password := urlsplit(os.environ.get(_MLFLOW_URI, "")).password:
                reason = reason.replace(password, "***")
            log.warning("Nothing more is sent to %s, which failed: %s", tracker, reason[:400])


class TrackedRun:
    def __init__(self, trackers: Trackers, loggers: dict[str, _Logger]) -> None:
        self._trackers, self._loggers, self._epochs = trackers, loggers, 0

    def log(self, history: History) -> None:
        """Send the epochs that are not yet sent. The `kept_` measures are those of the weights kept so far."""
        for epoch, row in list(enumerate(history, 1))[self._epochs :]:
            kept = history[int(row["kept_epoch"] or epoch) - 1]
            row = row | {f"kept_{name}": value for name, value in kept.items() if name.startswith("validation_")}
            self._call("log", epoch, {name: value for name, value in row.items() if value is not None})
            self._epochs = epoch

    def end(self, *, failed: bool) -> None:
        self._call("end", failed)

    def _call(self, method: str, *arguments: object) -> None:
        for tracker, logger in self._loggers.items():
            if self._trackers.is_in_use(tracker):
                with self._trackers.guarded(tracker):
                    getattr(logger, method)(*arguments)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", str(value) if isinstance(value, list) else value
