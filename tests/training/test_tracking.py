"""The trackers, with W&B offline and MLflow on a folder."""

import importlib.util
import json
import os
import struct
import sys

import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

import langview
from langview import InputError
from langview.config import load_settings
from langview.io import Location
from langview.training.tracking import Trackers
from tests.support import steps
from tests.support.here import train_here, without_ray

HISTORY = [
    {"epoch": 1, "kept_epoch": 1, "validation_accuracy": 0.75, "train_loss": None},
    {"epoch": 2, "kept_epoch": 1, "validation_accuracy": 0.5, "train_loss": 2.0},
]


def needs(module):
    if importlib.util.find_spec(module) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{module} is not installed")


def trackers_of(*names):
    return Trackers(load_settings("cpu", {"track.to": names}).track, "main")


def events(folder):
    for file in folder.glob("events.*"):
        data = file.read_bytes()
        while data:
            (length,) = struct.unpack("<Q", data[:8])
            yield from Event.FromString(data[12 : 12 + length]).summary.value
            data = data[16 + length :]


@pytest.fixture
def files(tmp_path, monkeypatch):
    train_here(monkeypatch)
    without_ray(monkeypatch)
    monkeypatch.setattr("langview.training.artifacts.sweep_png", lambda *_: b"")
    features, annotations = steps.toy_features(tmp_path, train=2, validation=1)
    return {"features": features, "annotations": annotations, "config": steps.config(space={"matcher": ["hungarian"]})}


def test_training_and_each_trial_of_a_sweep_are_runs_in_mlflow_and_tensorboard(files, tmp_path, monkeypatch):
    needs("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    track = {"track.to": "MLflow, tensorboard", "track.project": "kitchen"}
    trained = langview.steps_train(tmp_path / "work", **files, overrides=track)
    swept = langview.steps_sweep(tmp_path / "work", **files, overrides=track | {"sweep.seeds": [4, 5]})
    langview.steps_train(tmp_path / "work", **files, overrides={"steps.epochs": 1}, overwrite=True)  # names none

    client = sys.modules["mlflow"].MlflowClient()
    found = client.search_runs([client.get_experiment_by_name("kitchen").experiment_id])
    runs = sorted(found, key=lambda run: run.data.params["steps.seed"])
    assert [(run.data.params["steps.seed"], run.info.status) for run in runs] == [(seed, "FINISHED") for seed in "045"]
    assert [run.data.metrics["kept_validation_soda_d"] for run in runs] == [
        trained.measures["validation_soda_d"],
        *(row["metric"] for row in swept.trials),
    ]
    assert [each.step for each in client.get_metric_history(runs[0].info.run_id, "train_loss")] == [1, 2]

    [folder] = (tmp_path / "work/runs/main/logs/step-sweep").glob("*seed=5*/hparams")
    values = {value.tag: value for value in events(folder)}
    start = HParamsPluginData.FromString(values["_hparams_/session_start_info"].metadata.plugin_data.content)
    assert start.session_start_info.hparams["steps.seed"].number_value == 5
    assert values["ray/tune/kept_validation_soda_d"].simple_value == pytest.approx(swept.trials[1]["metric"])


@pytest.mark.slow
def test_two_runs_at_once_reach_wandb_offline_and_its_key_is_stored_nowhere(tmp_path, monkeypatch):
    needs("wandb")
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_API_KEY", "0123456789" * 4)
    trackers = trackers_of("wandb")
    runs = [trackers.start(f"trial-{seed}", {"train": {"seed": seed}}, Location.of(tmp_path)) for seed in (0, 1)]
    try:
        assert trackers.is_in_use("wandb") and os.environ["WANDB_ERROR_REPORTING"] == "false"
        for run, history in zip(runs, (HISTORY, HISTORY[:1]), strict=True):
            run.log(history[:1])
            run.log(history)
        for run in runs:
            run.end(failed=False)
    finally:
        sys.modules["wandb"].teardown()

    found = {}
    for file in tmp_path.glob("wandb/offline-run-*/*.wandb"):
        records = list(wandb_records(file.read_bytes()))
        [run] = [record.run for record in records if record.HasField("run")]
        rows = [{item.key or item.nested_key[0]: item.value_json for item in each.history.item} for each in records]
        seed = next(item.value_json for item in run.config.update if item.key == "train.seed")
        kept = [json.loads(row["kept_validation_accuracy"]) for row in rows if row]
        found[run.display_name] = run.project, run.run_group, seed, kept
    assert found == {"trial-0": ("langview", "main", "0", [0.75, 0.75]), "trial-1": ("langview", "main", "1", [0.75])}
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"0123456789" * 4 in file.read_bytes()]


def wandb_records(data):
    """Read the first block of a LevelDB log, after W&B's own header."""
    from wandb.proto.wandb_internal_pb2 import Record

    data = data[7:]
    while data:
        (length,) = struct.unpack("<H", data[4:6])
        yield Record.FromString(data[7 : 7 + length])
        data = data[7 + length :]


def test_a_tracker_that_fails_is_named_once_without_its_password_and_raises_nothing(tmp_path, monkeypatch, caplog):
    def refuse(_):
        raise OSError(f"no answer from {os.environ['MLFLOW_TRACKING_URI']}")

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://ann:secret@127.0.0.1:1")
    monkeypatch.setitem(sys.modules["langview.training.tracking"]._LOGGERS, "tensorboard", refuse)
    trackers = trackers_of("tensorboard")
    for name in "ab":
        run = trackers.start(name, {}, Location.of(tmp_path))
        run.log(HISTORY)
        run.end(failed=False)
    assert caplog.messages == [
        "Nothing more is sent to tensorboard, which failed: OSError: no answer from http://ann:***@127.0.0.1:1"
    ]


@pytest.mark.parametrize(
    ("installed", "message"), [(None, r"pip install 'langview\[mlflow\]'"), (True, "Set MLFLOW_TRACKING_URI")]
)
def test_a_tracker_that_cannot_work_is_refused_before_any_work(files, tmp_path, monkeypatch, installed, message):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr("langview.training.tracking.find_spec", lambda _: installed)
    with pytest.raises(InputError, match=message):
        langview.steps_train(tmp_path / "work", **files, overrides={"track.to": "mlflow"})
    assert not (tmp_path / "work").exists()
