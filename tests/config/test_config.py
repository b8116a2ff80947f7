import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tfdefect.config import PRESETS, preset, read_config
from tfdefect.errors import UserError

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("cstd", {"train.epoch": 3}, "Did you mean 'train.epochs'"),
        ("cstd", {"batch_size": 3}, "Did you mean 'train.batch_size'"),
        ("cstd", {"model.fusion": False}, "not a setting of cstd"),
        ("cstd", {"loss.mu": 0}, "loss.mu cannot be 0"),
        ("cstd", {"train": {"rate": float("nan")}}, "train.rate cannot be nan"),
        ("cstd", {"model.size": [480, 650]}, "multiple of 32"),
        ("cstd", {"model.backbone": "swin"}, "'swin_t'"),
        ("cstd", {"model.long_side": 1024}, "model.size=null"),
        ("cstd", {"data.fold": 2}, "fold counts from 0"),
        ("ssd-baseline", {"model.cbam": ["F1"]}, "needs fusion"),
        ("cstd-light", {}, "Did you mean 'cstd-lite'"),
    ],
)
def test_bad_settings_are_refused_by_name(name, settings, message):
    with pytest.raises(UserError, match=message):
        preset(name).with_settings(settings)


def test_values_are_read_as_people_type_them():
    config = preset("cstd").with_settings(yaml.safe_load("{train: {rate: 1e-3}, model.size: 320}"))
    assert (config.train.rate, config.model.size) == (0.001, (320, 320))


@pytest.mark.parametrize("config", PRESETS.values(), ids=PRESETS)
def test_a_stored_config_reads_back(config, tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json")))
    assert read_config(tmp_path / "config.yaml") == config


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["train.py", "--help"], 0, "--resume"),
        (["evaluate.py", "--help"], 0, "--predictions"),
        (["train.py", "--set", "train.rat=1"], 2, "Did you mean 'train.rate'"),
        (["train.py", "--data", "nowhere", "--set", "train.rat=1"], 2, "Did you mean 'train.rate'"),
        (["train.py", "--config", "nowhere.yaml"], 2, "nowhere.yaml"),
    ],
)
def test_help_and_refusals_come_before_tensorflow(arguments, code, text):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == code and text in done.stdout + done.stderr
    assert "tensorflow" not in done.stderr and "Traceback" not in done.stderr
