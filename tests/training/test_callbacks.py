"""Stock Keras callbacks on `tfdefect.train`."""

import csv
import json

import keras
import numpy as np
import pytest

import tfdefect
from tests.support.small_run import SETTINGS, STEPS_PER_EPOCH
from tfdefect.training.checkpoints import list_checkpoints

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.chdir(folder := tmp_path_factory.mktemp("mlflow"))
        module = pytest.importorskip("mlflow", reason='needs ".[dev]"')
        module.set_tracking_uri(f"sqlite:///{folder / 'mlflow.db'}")
        yield module


@pytest.fixture(scope="module")
def stopped(scenes, mlflow, tmp_path_factory):
    """A run of 30 epochs that can never improve enough, so that it stops after its third."""
    folder = tmp_path_factory.mktemp("stopped")
    callbacks = [
        keras.callbacks.EarlyStopping("val_map50", min_delta=2, patience=2, mode="max", restore_best_weights=True),
        keras.callbacks.CSVLogger(folder / "log.csv"),
        keras.callbacks.ModelCheckpoint(folder / "epoch-{epoch}.keras"),
        keras.callbacks.TensorBoard(folder / "board"),
        keras.callbacks.TerminateOnNaN(),
    ]
    with mlflow.start_run():
        callbacks.append(mlflow.keras.MlflowCallback())
        return tfdefect.train(scenes, "demo", folder / "run", epochs=30, settings=SETTINGS, callbacks=callbacks)


def test_a_run_that_stops_early_is_finished(stopped, scenes):
    assert [row["epoch"] for row in stopped.read_history()] == ["1", "2", "3"]
    assert "stopped training after epoch 3" in " ".join(stopped.evaluation.metrics["notes"])
    assert tfdefect.evaluate(stopped, scenes).metrics["classes"] == stopped.evaluation.metrics["classes"]
    before = json.loads((stopped.path / "metrics.json").read_bytes())
    tfdefect.train(out=stopped.path, resume=True)
    assert list_checkpoints(stopped.checkpoints)[0].stem == f"step-{3 * STEPS_PER_EPOCH:09}"
    assert json.loads((stopped.path / "metrics.json").read_bytes()) == before


def test_csv_logger_and_mlflow_hold_the_runs_history(stopped, mlflow):
    with (stopped.path.parent / "log.csv").open() as file:
        logged = list(csv.DictReader(file))
    run_id = mlflow.last_active_run().info.run_id
    assert [row["epoch"] for row in logged] == ["0", "1", "2"]
    for name in ("loss", "box_loss", "rate", "val_loss", "val_map50"):
        expected = pytest.approx([float(row[name]) for row in stopped.read_history()])
        assert [float(row[name]) for row in logged] == expected
        assert [metric.value for metric in mlflow.MlflowClient().get_metric_history(run_id, name)] == expected
    assert float(mlflow.get_run(run_id).data.params["optimizer_learning_rate"]) == pytest.approx(4e-3)


def test_model_checkpoint_saves_a_detector_with_the_averaged_weights(stopped):
    detector = tfdefect.load_detector(stopped.path.parent / "epoch-3.keras")
    assert detector.metadata.classes == tfdefect.load_detector(stopped).metadata.classes == stopped.evaluation.classes
    assert all(
        map(
            np.array_equal,
            detector.network.get_weights(),
            keras.saving.load_model(stopped.last).get_weights(),
            strict=True,
        )
    )
