"""Times a trained Ultralytics model from file to boxes on the CPU, as installed and in its exports. Prints JSON."""

from __future__ import annotations

import argparse
import json
import shutil
from pathlib import Path

from timing import seconds_per_call
from yolo_boxes import SCORE_FLOOR, write_results
from yolo_offline import YOLO


def measure(model: YOLO, files: list[str], options: dict[str, object], seconds: float, results: Path) -> float:
    """Seconds a photo at its usual threshold. Boxes down to 0.001, which AP needs, go to `results`."""

    def detect(file: str) -> list[list[float]]:
        return model.predict(file, conf=SCORE_FLOOR, **options)[0].boxes.data.tolist()

    write_results(results, files, model.names, detect)
    return seconds_per_call(lambda: [model.predict(file, conf=0.25, **options) for file in files], seconds) / len(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("weights", Path), ("photos", Path), ("out", Path), ("height", int), ("width", int)):
        parser.add_argument(name, type=kind)
    parser.add_argument("seconds", type=float)
    parser.add_argument("calibration", help="a data.yaml, whose training photos calibrate INT8")
    parser.add_argument("formats", nargs="*")
    arguments = parser.parse_args()
    files, size = json.loads(arguments.photos.read_text()), [arguments.height, arguments.width]
    heads = (
        {"": None, ", NMS-free": False}
        if hasattr(YOLO(arguments.weights).model.model[-1], "one2one_cv2")
        else {"": None}
    )
    rows = []
    for kind in ("pytorch", *arguments.formats):
        for suffix, nms in heads.items():
            # Exports are written beside the weights, so each gets its own copy.
            path = Path(shutil.copyfile(arguments.weights, arguments.out / f"{kind}{'-nms-free' * bool(suffix)}.pt"))
            if kind != "pytorch":
                format, _, int8 = kind.partition("-")
                calibration = {"quantize": 8, "data": arguments.calibration, "split": "train"} if int8 else {}
                path = Path(YOLO(path).export(format=format, imgsz=size, nms=nms, device="cpu", **calibration))
            options = {"imgsz": size, "nms": nms, "device": "cpu", "verbose": False}
            results = arguments.out / f"{path.stem}.json"
            seconds = measure(YOLO(path, task="detect"), files, options, arguments.seconds, results)
            installed = kind == "pytorch" and not suffix
            rows.append({"runtime": kind + suffix, "installed": installed, "seconds": seconds, "results": str(results)})
    print("\n" + json.dumps(rows))


if __name__ == "__main__":
    main()
