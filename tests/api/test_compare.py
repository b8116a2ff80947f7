import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import tfdefect
from tests.api.test_evaluate import write_data
from tests.support.painted import dense, predictor
from tests.support.scoring_cases import found, photo
from tfdefect.cli.main import main
from tfdefect.datasets.leaks.manifest import describe_splits
from tfdefect.errors import UserError
from tfdefect.evaluation import score
from tfdefect.evaluation.comparison import compare_evaluations


def finding(numbers, names=("nest", "crack")):
    """An evaluation on 40 photos with a nest each, of which these are found."""
    label, box = names.index("nest"), (10, 10, 50, 50)
    photos = [photo((label, *box), id=number) for number in range(40)]
    return score(photos, [found(*[(label, *box, 0.9)] * (number in numbers)) for number in range(40)], names)


def test_differences_are_paired_whatever_the_order_of_classes():
    evaluations = {
        "old": finding(range(20)),
        "new": finding(range(26), ("crack", "nest")),
        "odd": finding(range(2, 23)),
    }
    comparison = compare_evaluations(evaluations)
    new, odd = (comparison.metrics["differences"][name] for name in ("new", "odd"))
    assert new["defects_found_share"]["value"] == pytest.approx(6 / 40)
    # The quantiles of Binomial(40, 0.15). Unpaired, the interval would be -0.06 to 0.36.
    assert new["defects_found_share"]["interval"] == pytest.approx([2 / 40, 11 / 40], abs=0.026)
    assert (new["gained"], new["lost"], odd["gained"], odd["lost"]) == (6, 0, 3, 2)
    assert [miss.photo_index for miss in comparison.lost["odd"]] == [0, 1]
    assert [row[-1] for row in comparison.table("new")[1:]] == ["better", "better", "better", "not shown", "better"]
    assert {row[-1] for row in comparison.table("odd")[1:]} == {"not shown"}


def run_that_trained_on(folder, data, numbers, **changes):
    dataset = tfdefect.load_dataset(data)
    photos = dataset.splits["all"]
    splits = {"train": [photos[n] for n in numbers], "val": [one for n, one in enumerate(photos) if n not in numbers]}
    folder.mkdir()
    (folder / "splits.json").write_text(json.dumps(describe_splits(replace(dataset, splits=splits))))
    return replace(predictor(**changes), source=folder)


def test_photos_that_either_trained_on_are_left_out_and_gains_have_pictures(tmp_path):
    def blind(images):
        boxes, scores = dense(images)
        return boxes, scores * np.float32([1, 0])

    data = write_data(tmp_path / "data", count=5)
    old, new = run_that_trained_on(tmp_path / "a", data, [0], run=blind), run_that_trained_on(tmp_path / "b", data, [3])
    comparison = tfdefect.compare({"<old>": old, "new": new}, data, out=tmp_path / "out")
    assert [one.name for one in comparison.evaluations["new"].photos] == ["1.png", "2.png", "4.png"]
    assert "new finds 3 defect(s) that <old> misses, and misses 0" in str(comparison)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("<figure>") == 3 and "<old>" not in page
    assert json.loads((tmp_path / "out/metrics.json").read_text())["differences"]["new"]["gained"] == 3

    rest = run_that_trained_on(tmp_path / "c", data, [1, 2, 3, 4])
    with pytest.raises(UserError, match="All 5 photos were trained on"):
        tfdefect.compare([old, rest], data)


def test_a_run_stands_for_its_validation_photos_each_once(squares_run, squares_data, tmp_path):
    run, data = (shutil.copytree(folder, tmp_path / folder.name) for folder in (squares_run, squares_data))
    (run / "splits.json").write_text(json.dumps(describe_splits(tfdefect.load_dataset(data))))
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | {"data": [str(data)]}))
    shutil.copytree(data / "val", data / "train/again")
    assert [one.name for one in tfdefect.evaluate(run, run).photos] == [f"val/val{number}.png" for number in range(4)]
    shutil.rmtree(data / "train/again"), shutil.rmtree(data / "val")
    with pytest.raises(UserError, match="no longer holds all the validation photos"):
        tfdefect.evaluate(run, run)


def test_a_model_is_not_compared_with_itself(capsys):
    assert main(["evaluate", "runs/a", "runs/a/", "--data", "anywhere"]) == 2
    assert "two or more different models" in capsys.readouterr().err
