import csv
import json

import pytest

from tfdefect.cli.main import main
from tfdefect.datasets.demo import write_demo_scenes
from tfdefect.studies.page import write_study
from tfdefect.studies.plots import study_plots
from tfdefect.studies.rows import Comparison, ComparisonRow, RunResult
from tfdefect.studies.tables import display_tables

MARKUP = "a <b>|$x^$"


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def runs(*scores):
    return [RunResult(f"seed {n}", {"mAP50": x}, [{"epoch": "1", "loss": str(x)}]) for n, x in enumerate(scores)]


@pytest.fixture
def comparison():
    rows = [
        ComparisonRow("first", runs(50, 52, 57), {"mAP50": 90.0}, 5, {"GFLOPs": 1.5, "ms": 20.0}),
        ComparisonRow(MARKUP, runs(51.5), {"mAP50": 92.25}, 0),
        ComparisonRow("quoted", paper={"mAP50": 80.0}),
    ]
    return Comparison(MARKUP, [], rows, sweep_setting="loss.mu")


def test_ours_stands_beside_the_papers_with_mean_spread_and_gain(comparison):
    assert display_tables(comparison)["Accuracy"] == [
        ["variant", "runs", "mAP50", "mAP50, paper", "gain", "gain, paper", "AP50-95"],
        ["first", "3", "53.0 ± 3.6", "90", "–", "–", "–"],
        [MARKUP, "1", "51.5", "92.25", "-1.5", "+2.2", "–"],
        ["quoted", "–", "–", "80", "–", "-10.0", "–"],
    ]


def test_plots_hold_the_means(comparison):
    plots = study_plots(comparison)
    assert set(plots) == {"accuracy", "latency", "sweep", "training-loss"}
    assert plots["sweep"].axes[0].lines[0].get_xydata().tolist() == [[0, 51.5], [5, 53]]
    assert plots["latency"].axes[0].lines[0].get_xydata().tolist() == [[20, 53]]
    assert plots["training-loss"].axes[0].lines[0].get_xydata().tolist() == [[1, 53]]


def test_files_keep_text_as_text_and_leave_the_undefined_empty(tmp_path, comparison):
    page = write_study(tmp_path, comparison).read_text()
    assert MARKUP not in page and "a &lt;b&gt;" in page
    assert r"a \<b\>\|" in (tmp_path / "table.md").read_text()
    first, second, third = read_csv(tmp_path / "table.csv")
    assert (first["mAP50"], first["mAP50 spread"], first["GFLOPs"]) == ("53.0", "3.6056", "1.5")
    assert (second["mAP50 spread"], third["mAP50"], third["mAP50 paper"]) == ("", "", "80.0")
    assert [line["mAP50"] for line in read_csv(tmp_path / "runs.csv")] == ["50", "52", "57", "51.5"]


def test_results_files_become_rows_and_bad_ones_stop_the_study_before_it_trains(tmp_path, capsys):
    data = write_demo_scenes(tmp_path / "data", train=12, val=6, test=0)
    labels = json.loads((data / "val" / "_annotations.coco.json").read_text())["annotations"]
    (tmp_path / "found0.json").write_text(json.dumps([label | {"score": 0.9} for label in labels]))
    out = tmp_path / "out"
    command = ["study", "cstd-folds", f"--data={data}", f"--out={out}", "--folds=0", "--seeds", "0", "1"]
    command += ["--results", f"YOLOv8={tmp_path}/found{{seed}}.json"]
    assert main(command) == 2
    assert "found1.json" in capsys.readouterr().err and not out.exists()

    (tmp_path / "found1.json").write_text("[]")
    assert main([*command, "--report"]) == 0
    ours, other = read_csv(out / "table.csv")
    assert (ours["runs"], ours["mAP50"]) == ("0", "")
    assert (other["runs"], other["mAP50"], other["mAP50 paper"]) == ("2", "50.0", "92.0")
    page = (out / "report.html").read_text()
    assert "2 of 2 runs have not finished" in page and page.count("<b>YOLOv8</b>") == 4


def test_a_folder_with_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "table.md").write_text("mine")
    assert main(["study", "cstd-heads", "--data=photos", f"--out={tmp_path}"]) == 2
    assert "not a study's folder" in capsys.readouterr().err and (tmp_path / "table.md").read_text() == "mine"
