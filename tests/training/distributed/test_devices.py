"""Choosing devices, and advice about the machine."""

import json

import pytest
import tensorflow as tf

from tests.support.small_run import SETTINGS, command_line
from tfdefect import nvidia
from tfdefect.cli.main import run_command
from tfdefect.config import preset
from tfdefect.config.sections import TrainSettings
from tfdefect.errors import UserError
from tfdefect.run_folder import RunFolder
from tfdefect.training import trainer
from tfdefect.training.distributed import devices
from tfdefect.training.distributed.tf_config import read_worker
from tfdefect.training.failures import explain_failures

DEMO = preset("demo").with_settings(SETTINGS)


@pytest.mark.parametrize(
    ("batch", "passes", "available", "used"),
    [(16, 1, 8, 8), (16, 1, 3, 2), (16, 4, 8, 4), (4, 1, 8, 2), (9, 1, 4, 3), (7, 1, 2, 1), (1, 1, 2, 1)],
)
def test_as_many_devices_are_used_as_can_share_the_batch(batch, passes, available, used):
    assert devices.usable_devices(TrainSettings(batch_size=batch, accumulate=passes), available) == used


def test_a_batch_that_does_not_divide_is_refused():
    with pytest.raises(UserError, match=r"batch_size=4 .*multiple of accumulate=3"):
        DEMO.with_settings({"train.accumulate": 3})
    with pytest.raises(UserError, match=r"3 device.*multiple of 6"):
        devices.require_equal_parts(TrainSettings(batch_size=16, accumulate=2), replicas=3)


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "float16"), ((8, 0), "bfloat16")])
def test_a_gpu_without_bfloat16_gets_float16(monkeypatch, capability, precision):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [(9, 0), capability])
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu})
    chosen = devices.choose_devices(preset("demo"))
    assert (chosen.precision, chosen.xla) == (precision, True)


def exhaust_memory(*_):
    with tf.device("CPU:0"):
        tf.zeros([2**25, 2**25])


@pytest.mark.slow  # TensorFlow's allocator retries for ten seconds
def test_out_of_memory_names_the_setting_and_gives_no_traceback(scenes, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(trainer, "build_step", exhaust_memory)
    assert run_command("train", command_line(scenes, tmp_path / "run")) == 2
    assert "Out of memory with 4 photos a pass. Add --set train.accumulate=2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("batch", "passes", "replicas", "advice"),
    [(16, 2, 2, "train.accumulate=4"), (9, 1, 1, "train.accumulate=3"), (4, 2, 2, "smaller model.size")],
)
def test_the_memory_advice_can_be_followed(tmp_path, batch, passes, replicas, advice):
    train = TrainSettings(batch_size=batch, accumulate=passes)
    with pytest.raises(UserError, match=advice), explain_failures(RunFolder(tmp_path), train, replicas):
        raise tf.errors.InternalError(None, None, "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9GiB")


def test_other_failures_are_not_explained_away(tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError), explain_failures(RunFolder(tmp_path), TrainSettings(), 1):
        tf.reshape([1, 2], [3])


@pytest.mark.parametrize(
    ("vendor", "kind", "driver", "visible", "fix"),
    [
        ("0x10de", "0x030200", True, None, "tensorflow[and-cuda]"),
        ("0x10de", "0x030000", False, None, "driver"),
        ("0x10de", "0x030000", True, "3", "CUDA_VISIBLE_DEVICES=3"),
        ("0x10de", "0x030000", True, "", None),
        ("0x10de", "0x020000", False, None, None),  # a network card
        ("0x8086", "0x030000", False, None, None),
    ],
)
def test_a_card_that_tensorflow_cannot_use_is_reported(
    tmp_path, monkeypatch, caplog, vendor, kind, driver, visible, fix
):
    (tmp_path / "slot").mkdir()
    (tmp_path / "slot" / "vendor").write_text(vendor + "\n")
    (tmp_path / "slot" / "class").write_text(kind + "\n")
    monkeypatch.setattr(nvidia, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(nvidia, "_driver_loads", lambda: driver)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    devices.choose_devices(DEMO)
    assert ("cannot use" in caplog.text and fix in caplog.text) if fix else "NVIDIA" not in caplog.text


def tf_config(cluster, job="worker", index=0):
    return json.dumps({"cluster": cluster, "task": {"type": job, "index": index}})


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("", (0, 1)),
        (tf_config({"chief": ["a:1"]}, "chief"), (0, 1)),
        (tf_config({"worker": ["a:1", "b:1"]}, index=1), (1, 2)),
        (tf_config({"chief": ["a:1"], "worker": ["b:1", "c:1"]}), (1, 3)),
        (tf_config({"chief": ["a:1"], "worker": ["b:1"]}, "chief"), (0, 2)),
    ],
)
def test_a_place_is_read_from_tf_config(monkeypatch, text, place):
    monkeypatch.setenv("TF_CONFIG", text)
    assert read_worker() == place


@pytest.mark.parametrize(
    "text",
    [
        "{",
        tf_config({"worker": ["a:1", "b:1"]}, index=2),
        tf_config({"worker": ["a:1", "a:1"]}),
        tf_config({"worker": ["a", "b"]}),
        tf_config({"worker": ["a:1"], "ps": ["b:1"]}),
        json.dumps({"cluster": {"worker": ["a:1", "b:1"]}}),
    ],
)
def test_a_bad_tf_config_is_refused(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(UserError, match="TF_CONFIG cannot be used"):
        read_worker()
