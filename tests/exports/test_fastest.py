import gc
import signal

import pytest

from tests.exports.squares import assert_finds_the_squares, square_photo, write_squares_run
from tfdefect.inference import fastest
from tfdefect.inference.exports import writing
from tfdefect.inference.formats import CONVERTED, LITERT, ONNX, OPENVINO
from tfdefect.inference.predictor import load

pytestmark = pytest.mark.skipif(
    not all(format.installed for format in CONVERTED.values()), reason='needs pip install ".[onnx,openvino,litert]"'
)


@pytest.fixture(autouse=True)
def speeds(monkeypatch):
    """Fixed timings, so that no test depends on this machine's; and no GPU, which would win untimed."""
    seconds = {"OpenVINO": 1, "ONNX Runtime": 2, "LiteRT": 3, "TensorFlow": 4}
    monkeypatch.setattr(fastest, "seconds_per_image", lambda runtime, _: seconds[runtime.name])
    monkeypatch.setattr("tensorflow.config.list_logical_devices", lambda _: [])
    return seconds


@pytest.fixture
def only_openvino(monkeypatch):
    monkeypatch.setattr(fastest, "CONVERTED", {OPENVINO.name: OPENVINO})


def test_the_fastest_runtime_that_agrees_is_chosen_once(
    tmp_path, squares_run, squares_data, cache, monkeypatch, caplog
):
    other, write = fastest.Source(write_squares_run(tmp_path, squares_data, gain=7)), writing._WRITERS[OPENVINO]
    monkeypatch.setitem(writing._WRITERS, OPENVINO, lambda _, *arguments: write(other, *arguments))
    monkeypatch.setitem(writing._WRITERS, LITERT, lambda *_: 1 / 0)
    first = load(squares_run, fastest=True)
    assert "Not using OpenVINO. The export disagrees" in caplog.text
    assert "Not using LiteRT" in caplog.text
    assert [file.name for file in cache.rglob("model.*")] == ["model.onnx"]
    monkeypatch.delattr(fastest, "Source")  # so a second load cannot open the SavedModel
    for predictor in (first, load(squares_run, fastest=True)):
        assert predictor.runtime.name == ONNX.title
        assert_finds_the_squares(predictor)


def test_new_weights_in_the_same_folder_are_converted_again(tmp_path, squares_data, only_openvino):
    for gain, count in ((8, 2), (0, 0)):
        predictor = load(write_squares_run(tmp_path, squares_data, gain), fastest=True)
        (found,) = predictor.detect([square_photo([(0, 0), (2, 2)])[0]])
        assert (predictor.runtime.name, len(found)) == ("OpenVINO", count)


def test_a_damaged_cache_is_rebuilt(squares_run, cache, only_openvino):
    load(squares_run, fastest=True)
    (weights,) = cache.rglob("model.bin")
    weights.unlink()
    assert_finds_the_squares(load(squares_run, fastest=True))
    assert weights.exists()


def test_tensorflow_stays_where_it_is_fastest(squares_run, speeds, only_openvino):
    speeds["TensorFlow"] = 0
    assert [load(squares_run, fastest=True).runtime.name for _ in range(2)] == ["TensorFlow"] * 2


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
