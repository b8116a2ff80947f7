"""Times SAHI with an Ultralytics model on one photo, from file to merged boxes, on the CPU. Prints JSON."""

from __future__ import annotations

import argparse
import json

import yolo_offline  # noqa: F401
from PIL import Image
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from sahi.slicing import get_slice_bboxes
from timing import seconds_per_call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("weights", "photo"):
        parser.add_argument(name)
    for name in ("height", "width", "input_side"):
        parser.add_argument(name, type=int)
    for name in ("overlap", "seconds"):
        parser.add_argument(name, type=float)
    arguments = parser.parse_args()
    side = arguments.input_side if arguments.weights.endswith(".pt") else None  # an export has its own size
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=arguments.weights, device="cpu", image_size=side, task="detect"
    )
    tiles = {"slice_height": arguments.height, "slice_width": arguments.width}
    tiles |= dict.fromkeys(("overlap_height_ratio", "overlap_width_ratio"), arguments.overlap)

    def detect() -> int:
        return len(get_sliced_prediction(arguments.photo, model, verbose=0, **tiles).object_prediction_list)

    with Image.open(arguments.photo) as picture:
        windows = get_slice_bboxes(picture.height, picture.width, **tiles)
    result = {"windows": windows, "boxes": detect(), "seconds": seconds_per_call(detect, arguments.seconds)}
    print("\n" + json.dumps(result))


if __name__ == "__main__":
    main()
