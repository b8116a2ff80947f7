"""An Ultralytics model's boxes as COCO results, which our scorer reads."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

SCORE_FLOOR = 0.001  # which AP needs


def write_results(
    path: Path, files: Sequence[str], names: Mapping[int, str], detect: Callable[[str], Iterable[Sequence[float]]]
) -> None:
    """`detect` gives a file's rows of left, top, right, bottom, score and label."""
    boxes = []
    for index, file in enumerate(files):
        for left, top, right, bottom, score, label in detect(file):
            bbox = [left, top, max(0, right - left), max(0, bottom - top)]
            named = {"file_name": file, "category_name": names[int(label)]}
            boxes.append({"image_id": index, "category_id": int(label), "bbox": bbox, "score": score, **named})
    path.write_text(json.dumps(boxes))
