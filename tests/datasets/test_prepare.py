import json

import pytest

import tfdefect


@pytest.mark.slow
def test_the_coco_sample_trains_and_is_scored_with_its_crowds_ignored(shared_data, tmp_path):
    data = shared_data / "exports/coco"
    run = tfdefect.train(data, "demo", tmp_path / "run", epochs=1, settings={"model.size": 128})
    assert (run.saved_model / "saved_model.pb").is_file()

    labels = json.loads((data / "annotations/instances_val2017.json").read_text())["annotations"]
    perfect = [label | {"score": 0.9} for label in labels if not label["iscrowd"]]
    # A confident box inside a crowd is neither right nor wrong.
    in_crowds = [
        label | {"score": 1.0, "bbox": [*label["bbox"][:2], label["bbox"][2] / 2, label["bbox"][3] / 2]}
        for label in labels
        if label["iscrowd"]
    ]
    (tmp_path / "results.json").write_text(json.dumps(perfect + in_crowds))
    assert len(in_crowds) == 5
    scores = tfdefect.evaluate(data=data, predictions=tmp_path / "results.json").metrics["coco"]
    assert scores["AP"] == pytest.approx(1)
