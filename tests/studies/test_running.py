import json
import signal
import statistics
import subprocess
import sys

import pytest
import yaml

from tests.studies.test_report import read_csv
from tfdefect.api.study import study
from tfdefect.cli.main import main
from tfdefect.datasets.demo import write_demo_scenes
from tfdefect.errors import UserError

pytestmark = pytest.mark.slow

TINY = {
    "model": {"backbone": "tiny", "pretrained": False, "size": 64, "neck_width": 8, "neck_depth": 1},
    "model.head_width": 16,
    "model.head_depth": 1,
    "train.batch_size": 2,
}


def test_a_stopped_study_continues_and_keeps_what_was_finished(tmp_path):
    data, out = write_demo_scenes(tmp_path / "data", train=12, val=4, test=4), tmp_path / "out"
    file = tmp_path / "study.yaml"
    definition = {"model": "demo", "settings": TINY, "variants": [{"name": "tiny"}], "folds": 2, "split": "test"}
    file.write_text(yaml.safe_dump(definition))
    arguments = ["study", str(file), f"--data={data}", f"--out={out}", "--epochs=2"]
    with subprocess.Popen([sys.executable, "-m", "tfdefect", *arguments], stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if "Run 2 of 2" in line)
        next(line for line in first.stderr if "parameters" in line)
        first.send_signal(signal.SIGTERM)
        assert "The same command continues" in first.stderr.read()
    runs = [out / "runs" / "tiny" / f"seed0-fold{fold}" for fold in (0, 1)]
    assert first.returncode == 130 and not (runs[1] / "report.html").exists()
    written = (runs[0] / "best.keras").stat().st_mtime_ns

    with pytest.raises(UserError, match=r"train\.epochs was 2, now 3"):
        study(file, data, out, epochs=3)
    assert main(arguments) == 0
    assert (runs[0] / "best.keras").stat().st_mtime_ns == written
    held_out = [
        {entry["name"] for entry in json.loads((run / "splits.json").read_text())["splits"]["val"]} for run in runs
    ]
    assert len(held_out[0] ^ held_out[1]) == 16

    (row,) = read_csv(out / "table.csv")
    scores = [100 * json.loads((run / "test" / "metrics.json").read_text())["map50"] for run in runs]
    assert float(row["mAP50"]) == pytest.approx(statistics.mean(scores), abs=1e-4)
    assert float(row["mAP50 spread"]) == pytest.approx(statistics.stdev(scores), abs=1e-4)
    assert row["runs"] == "2" and all(float(row[name]) > 0 for name in ("M parameters", "GFLOPs", "ms"))
    assert (out / "report.html").read_text().count("<b>tiny</b>") == 4


def test_a_failed_run_is_reported_and_the_next_one_is_still_tried(tmp_path, capfd):
    data, out = write_demo_scenes(tmp_path / "data", train=12, val=4, test=0), tmp_path / "out"
    arguments = ["study", "cstd-heads", f"--data={data}", f"--out={out}", "--only", "coupled", "decoupled"]
    assert main([*arguments, "--set", f"model.weights_folder={tmp_path}"]) == 1
    assert capfd.readouterr().err.count("tries it again") == 2
    assert [row["runs"] for row in read_csv(out / "table.csv")] == ["0", "0"]


def test_voc_pretraining_then_transfer_on_the_samples(tmp_path, shared_data, capfd):
    data = write_demo_scenes(tmp_path / "data", train=8, val=4, test=0)
    voc = shared_data / "exports" / "cplid-original"  # real photos, labelled in VOC XML
    options = {"settings": TINY, "epochs": 1, "only": ["from VOC2012"], "pretraining_data": voc}
    result = study("cstd-transfer", data, tmp_path / "out", **options)
    assert not result.failed and "New layers: classes_0, classes_1, classes_2." in capfd.readouterr().err
    config = yaml.safe_load((result.path / "runs" / "from-voc2012" / "seed0" / "config.yaml").read_text())
    assert (config["train"]["frozen_share"], config["train"]["rate"]) == (1, 1e-4)
    assert len(result.comparison.pretraining) == len(result.comparison.rows[0].runs) == 1


def test_the_coco_study_on_the_sample(tmp_path, shared_data):
    result = study("cstd-coco", shared_data / "exports" / "coco", tmp_path / "out", settings=TINY, epochs=1)
    (row,) = read_csv(result.path / "table.csv")
    metrics = json.loads((result.path / "runs" / "cstd" / "seed0" / "metrics.json").read_text())
    assert float(row["AP small"]) == pytest.approx(100 * metrics["coco"]["APs"], abs=1e-4)
    assert row["AP small paper"] == "35.9" and not any(name.startswith("AP50 ") for name in row)
