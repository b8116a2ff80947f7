import gc
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.support.squares import assert_finds_the_squares, square_photo, write_squares_run
from tfdefect.api import fastest
from tfdefect.api.predict import load
from tfdefect.datasets.demo import draw_scene
from tfdefect.inference.runtimes import CONVERTED
from tfdefect.inference.runtimes.litert import LITERT
from tfdefect.inference.runtimes.onnx import ONNX
from tfdefect.inference.runtimes.openvino import OPENVINO

pytestmark = pytest.mark.skipif(
    not all(format.installed for format in CONVERTED.values()), reason='needs pip install ".[onnx,openvino,litert]"'
)


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    """With one, TensorFlow would stay."""
    monkeypatch.setattr("tensorflow.config.list_logical_devices", lambda _: [])


@pytest.fixture
def only_openvino(monkeypatch):
    monkeypatch.setattr(fastest, "FASTEST_FIRST", (OPENVINO,))


def test_the_fastest_runtime_that_agrees_is_chosen_once(
    tmp_path, squares_run, squares_data, cache, monkeypatch, caplog
):
    other, write = fastest.ExportSource(write_squares_run(tmp_path, squares_data, gain=7)), OPENVINO.write
    monkeypatch.setitem(
        CONVERTED, OPENVINO.name, replace(OPENVINO, write=lambda _, *arguments: write(other.graph, *arguments))
    )
    monkeypatch.setitem(CONVERTED, ONNX.name, replace(ONNX, write=lambda *_: 1 / 0))
    first = load(squares_run, fastest=True)
    assert "Not using OpenVINO. The export disagrees" in caplog.text
    assert "ONNX" not in caplog.text  # it is slower than the one that worked, so nobody waits for it
    assert [file.name for file in cache.rglob("model.*")] == ["model.tflite"]
    monkeypatch.delattr(fastest, "ExportSource")  # so a second load cannot open the SavedModel
    for predictor in (first, load(squares_run, fastest=True)):
        assert predictor.runtime.name == LITERT.title
        assert_finds_the_squares(predictor)


def test_the_starter_is_converted_too_and_then_needs_no_tensorflow(cache):
    scene, _ = draw_scene(np.random.default_rng(9))
    assert load("starter", fastest=True).runtime.name == OPENVINO.title
    script = "import sys, tfdefect; print(tfdefect.load('starter', fastest=True).runtime.name, 'keras' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["OpenVINO", "False"]
    (expected,), (found,) = (load("starter", fastest=choice).detect([scene]) for choice in (False, True))
    assert len(expected) >= 3
    np.testing.assert_allclose(found.scores[:3], expected.scores[:3], atol=1e-4)
    np.testing.assert_allclose(found.boxes[:3], expected.boxes[:3], atol=0.05)


def test_new_weights_in_the_same_folder_are_converted_again(tmp_path, squares_data, only_openvino):
    for gain, count in ((8, 2), (0, 0)):
        predictor = load(write_squares_run(tmp_path, squares_data, gain), fastest=True)
        (found,) = predictor.detect([square_photo([(0, 0), (2, 2)])[0]])
        assert (predictor.runtime.name, len(found)) == ("OpenVINO", count)


def test_a_gpu_is_used_once_its_driver_is_installed(squares_run, only_openvino, monkeypatch):
    monkeypatch.setattr("tfdefect.nvidia.has_card", lambda: True)
    for works, runtime in ((False, "OpenVINO"), (True, "TensorFlow")):
        monkeypatch.setattr("tfdefect.nvidia._driver_loads", lambda works=works: works)
        monkeypatch.setattr("tensorflow.config.list_logical_devices", lambda _, works=works: ["GPU:0"] * works)
        assert load(squares_run, fastest=True).runtime.name == runtime


def test_a_damaged_cache_is_rebuilt(squares_run, cache, only_openvino):
    load(squares_run, fastest=True)
    (weights,) = cache.rglob("model.bin")
    weights.unlink()
    assert_finds_the_squares(load(squares_run, fastest=True))
    assert weights.exists()


def test_a_failed_conversion_is_not_tried_again(squares_run, only_openvino, monkeypatch, caplog):
    monkeypatch.setitem(CONVERTED, OPENVINO.name, replace(OPENVINO, write=lambda *_: 1 / 0))
    assert [load(squares_run, fastest=True).runtime.name for _ in range(2)] == ["TensorFlow"] * 2
    assert caplog.text.count("Not using OpenVINO") == 1


def test_tensorflow_stays_where_no_cache_can_be_written(tmp_path, squares_run, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TFDEFECT_CACHE", str(tmp_path / "file"))
    assert load(squares_run, fastest=True).runtime.name == "TensorFlow"


def test_a_saved_model_is_run_as_given(squares_run, cache):
    assert load(squares_run / "saved_model", fastest=True).runtime.name == "TensorFlow"
    assert not list(cache.iterdir())


def test_signals_still_arrive_after_openvino_has_been_dropped(squares_run, only_openvino):
    assert load(squares_run, fastest=True).runtime.name == OPENVINO.title
    gc.collect()
    with pytest.raises(KeyboardInterrupt):
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.signal(signal.SIGINT, before)
