import logging
from pathlib import Path

import pytest

import tfdefect
from tfdefect.inference import starter


def test_it_is_small_and_is_only_chosen_by_name(tmp_path, monkeypatch):
    assert sum(file.stat().st_size for file in starter.FOLDER.glob("*.*")) < 6e6
    monkeypatch.chdir(tmp_path)
    assert starter.is_starter(Path("starter")) and not starter.is_starter(Path("runs/starter"))
    Path("starter").mkdir()
    with pytest.raises(tfdefect.UserError, match="neither a run folder"):
        tfdefect.load("starter")


@pytest.mark.slow
def test_it_scores_what_its_card_says(shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDEFECT_CACHE", str(tmp_path))
    map50 = tfdefect.evaluate("starter", shared_data / "idd").metrics["map50"]
    card = (Path(__file__).parents[2] / "docs" / "starter.md").read_text(encoding="utf-8")
    (row,) = [line for line in card.splitlines() if line.startswith("| mean")]
    assert 100 * map50 == pytest.approx(float(row.split("|")[2].strip(" *")), abs=0.2)


@pytest.mark.slow
def test_fine_tuning_keeps_its_frozen_backbone(tmp_path, caplog):
    scenes = tfdefect.write_demo_scenes(tmp_path / "scenes", train=8, val=4, test=1)
    with caplog.at_level(logging.INFO, "tfdefect"):
        run = tfdefect.train(scenes, "cstd-lite", tmp_path / "run", epochs=1, settings={"train.start_from": "starter"})
    assert "New layers: classes_0, classes_1, classes_2." in caplog.text
    before, after = (tfdefect.load_network(model).get_layer("backbone").get_weights() for model in ("starter", run))
    assert all((old == new).all() for old, new in zip(before, after, strict=True))
