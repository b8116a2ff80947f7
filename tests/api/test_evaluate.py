import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.painted import paint, predictor
from tests.support.scoring_cases import photo
from tfdefect.api.evaluate import evaluate
from tfdefect.cli.main import main
from tfdefect.datasets import load_dataset
from tfdefect.datasets.formats.coco import write_coco_labels
from tfdefect.datasets.leaks.manifest import describe_splits
from tfdefect.errors import UserError

INSULATOR, BROKEN = (8, 8, 88, 50), (40, 40, 48, 48)


def write_data(folder, classes=("broken", "insulator"), size=(96, 64), count=2):
    """Photos with one of each class, labelled in the opposite order to the painted model's."""
    folder.mkdir()
    photos = []
    for number in range(count):
        pixels = paint(size, (0, *INSULATOR, 0.9), (1, *BROKEN, 0.4))
        pixels[50:, :, 1] = np.random.default_rng(number).integers(255, size=pixels[50:].shape[:2])
        Image.fromarray(pixels).save(folder / f"{number}.png")
        photos.append(replace(photo((0, *BROKEN), (1, *INSULATOR), id=number, size=size), name=f"{number}.png"))
    write_coco_labels(folder / "labels.json", photos, classes, (1, 2))
    return folder


def test_classes_match_by_name_and_the_models_thresholds_apply(tmp_path):
    data = write_data(tmp_path / "data")
    metrics = evaluate(predictor(), data).metrics
    assert metrics["map50"] == pytest.approx(1)
    assert metrics["classes"]["broken"]["threshold"] == 0.3
    assert (metrics["inspection"]["defects"], metrics["inspection"]["defects_found"]) == (2, 2)
    assert evaluate(predictor(), data, threshold=0.5).metrics["inspection"]["defective_photos_to_review"] == 2


def test_a_class_that_the_model_lacks_counts_as_missed(tmp_path):
    evaluation = evaluate(predictor(), write_data(tmp_path / "data", ("nest", "insulator")))
    assert evaluation.metrics["map50"] == pytest.approx(0.5)
    assert evaluation.metrics["inspection"]["defect_classes"] == ["broken", "nest"]
    assert "does not know nest" in str(evaluation)
    with pytest.raises(UserError, match="share no name"):
        evaluate(predictor(), write_data(tmp_path / "other", ("cat", "dog")))


def test_large_photos_are_tiled_and_sources_are_scored_apart(tmp_path):
    data = [write_data(tmp_path / "near"), write_data(tmp_path / "far", size=(384, 256))]
    tiled, whole = evaluate(predictor(), data), evaluate(predictor(), data, tiles="off")
    assert [one.metrics["sources"]["far"]["classes"]["broken"]["found"] for one in (tiled, whole)] == [2, 0]
    assert whole.metrics["sources"]["near"]["map50"] == pytest.approx(1)
    assert "2 of 4 photos were tiled" in str(tiled)


def test_a_run_is_scored_on_what_it_held_out_and_owns_up_to_its_training_photos(tmp_path):
    data, run = write_data(tmp_path / "data", count=3), tmp_path / "run"
    dataset = load_dataset(data)
    photos = dataset.splits["all"]
    run.mkdir()
    record = describe_splits(replace(dataset, splits={"train": photos[:2], "val": photos[2:]}))
    (run / "splits.json").write_text(json.dumps(record))
    model = replace(predictor(), source=run)
    held_out = evaluate(model, data)
    assert [one.name for one in held_out.photos] == ["2.png"]
    assert "trained on" not in str(held_out)
    assert "trained on 2 of these 3 photos" in str(evaluate(model, data, split="all"))


def test_a_results_file_is_scored_without_tensorflow(tmp_path):
    data, results = write_data(tmp_path / "data"), tmp_path / "results.json"
    results.write_text(json.dumps([{"image_id": 1, "category_id": 1, "bbox": [40, 40, 8, 8], "score": 0.8}]))
    program = (
        "import sys; sys.modules['tensorflow'] = None; import runpy; runpy.run_path('evaluate.py', None, '__main__')"
    )
    arguments = ["--predictions", results, "--data", data, "--out", tmp_path / "out"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "1 of 2 defects found" in done.stdout
    assert "AP is understated" in done.stdout
    assert json.loads((tmp_path / "out/metrics.json").read_text())["map50"] == pytest.approx(51 / 101 / 2)
    assert (tmp_path / "out/report.html").is_file()


def test_a_runs_own_report_is_never_overwritten(tmp_path, capsys):
    (tmp_path / "run.json").write_text("{}")
    assert main(["evaluate", str(tmp_path), "--data", "anywhere", "--out", str(tmp_path)]) == 2
    assert "is a run folder" in capsys.readouterr().err
