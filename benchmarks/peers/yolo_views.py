"""Runs a trained Ultralytics model in each way that may raise its accuracy, on the CPU. Prints JSON."""

from __future__ import annotations

import argparse
import json
import time
from functools import partial
from pathlib import Path

from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from yolo_boxes import SCORE_FLOOR, write_results
from yolo_offline import YOLO

ENLARGEMENTS = 1.25, 1.5, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("weights", str), ("photos", Path), ("out", Path), ("side", int)):
        parser.add_argument(name, type=kind)
    arguments = parser.parse_args()
    files, side, model = json.loads(arguments.photos.read_text()), arguments.side, YOLO(arguments.weights)
    sliced_model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=arguments.weights, device="cpu", image_size=side, confidence_threshold=SCORE_FLOOR
    )

    def whole(zoom: float, augment: bool, file: str) -> list[list[float]]:
        options = {"imgsz": round(side * zoom / 32) * 32, "augment": augment, "device": "cpu", "verbose": False}
        return model.predict(file, conf=SCORE_FLOOR, **options)[0].boxes.data.tolist()

    def sliced(zoom: float, file: str) -> list[list[float]]:
        """With the whole view too. SAHI's default merges overlapping boxes into one, which ruins low scorers' AP."""
        tiles = dict.fromkeys(("slice_height", "slice_width"), round(side / zoom))
        merging = {"postprocess_type": "NMS", "postprocess_match_metric": "IOU"}
        found = get_sliced_prediction(file, sliced_model, verbose=0, **tiles, **merging).object_prediction_list
        return [[*map(float, one.bbox.to_xyxy()), float(one.score.value), one.category.id] for one in found]

    ways = {"one view": partial(whole, 1, False), "test-time augmentation": partial(whole, 1, True)}
    for zoom in ENLARGEMENTS:
        ways[f"{zoom}× input"] = partial(whole, zoom, False)
        ways[f"{zoom}× input, test-time augmentation"] = partial(whole, zoom, True)
        ways[f"SAHI at {zoom}×"] = partial(sliced, zoom)
    rows = []
    for number, (name, detect) in enumerate(ways.items()):
        began, results = time.perf_counter(), arguments.out / f"{number}.json"
        write_results(results, files, model.names, detect)
        rows.append({"way": name, "seconds": (time.perf_counter() - began) / len(files), "results": str(results)})
    print("\n" + json.dumps(rows))


if __name__ == "__main__":
    main()
