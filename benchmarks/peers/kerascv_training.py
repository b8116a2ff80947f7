"""Trains KerasCV's smallest YOLOv8 on TensorFlow 2.15 for a time; its output is that of `yolo_training.py`."""

from __future__ import annotations

import argparse
import json
import math
import time
from pathlib import Path

import keras_cv
import numpy as np
import tensorflow as tf

BATCH = 4
XYXY = {"bounding_box_format": "xyxy"}


def read_split(folder: Path, side: int) -> tuple[list[Path], np.ndarray, list[np.ndarray], list[float]]:
    """A YOLO folder's files, their pixels fitted into one shape, their [N,5] classes and boxes, and their scales."""
    files, pictures, labels, scales = sorted((folder / "images").iterdir()), [], [], []
    for file in files:
        pixels = tf.io.decode_image(tf.io.read_file(str(file)), channels=3)
        scales.append(side / max(pixels.shape[:2]))
        height, width = (round(length * scales[-1]) for length in pixels.shape[:2])
        pictures.append(tf.cast(tf.image.resize(pixels, (height, width), antialias=True), tf.uint8))
        rows = np.array((folder / "labels" / f"{file.stem}.txt").read_text().split(), np.float32).reshape(-1, 5)
        centres, halves = rows[:, 1:3] * (width, height), rows[:, 3:] * (width, height) / 2
        labels.append(np.hstack([rows[:, :1], centres - halves, centres + halves]).astype(np.float32))
    shape = [32 * math.ceil(max(picture.shape[axis] for picture in pictures) / 32) for axis in (0, 1)]
    return files, np.stack([tf.image.pad_to_bounding_box(one, 0, 0, *shape) for one in pictures]), labels, scales


def training_batches(pictures: np.ndarray, labels: list[np.ndarray]) -> tf.data.Dataset:
    """With KerasCV's own flip and scale jitter."""
    flip = keras_cv.layers.RandomFlip("horizontal", **XYXY)
    jitter = keras_cv.layers.JitteredResize(pictures.shape[1:3], scale_factor=(0.75, 1.3), **XYXY)
    slots = max(map(len, labels))
    padded = np.stack([np.pad(rows, ((0, slots - len(rows)), (0, 0)), constant_values=-1) for rows in labels])

    def augment(images: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        boxes = keras_cv.bounding_box.to_ragged({"classes": rows[..., 0], "boxes": rows[..., 1:]})
        batch = jitter(flip({"images": tf.cast(images, tf.float32), "bounding_boxes": boxes}))
        return batch["images"], keras_cv.bounding_box.to_dense(batch["bounding_boxes"], max_boxes=slots)

    batches = tf.data.Dataset.from_tensor_slices((pictures, padded)).shuffle(len(padded)).batch(BATCH, True)
    return batches.map(augment, tf.data.AUTOTUNE).prefetch(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("data", Path), ("out", Path), ("minutes", float), ("side", int), ("seed", int)):
        parser.add_argument(name, type=kind)
    parser.add_argument("classes", nargs="+")
    arguments = parser.parse_args()
    tf.keras.utils.set_random_seed(arguments.seed)
    _, pictures, labels, _ = read_split(arguments.data / "train", arguments.side)
    files, held_out, _, scales = read_split(arguments.data / "val", arguments.side)

    backbone = keras_cv.models.YOLOV8Backbone([32, 64, 128, 256], [1, 2, 2, 1], include_rescaling=True)  # its "xs"
    decoder = keras_cv.layers.MultiClassNonMaxSuppression(
        from_logits=False, iou_threshold=0.7, confidence_threshold=0.001, **XYXY
    )
    model = keras_cv.models.YOLOV8Detector(
        backbone=backbone, num_classes=len(arguments.classes), fpn_depth=1, prediction_decoder=decoder, **XYXY
    )
    optimizer = tf.keras.optimizers.Adam(1e-3, global_clipnorm=10.0)
    model.compile(optimizer=optimizer, classification_loss="binary_crossentropy", box_loss="ciou")
    epochs, deadline = [], time.time() + 60 * arguments.minutes

    def stop_when_due(batch: int, logs: object) -> None:
        model.stop_training = time.time() > deadline

    def record(epoch: int, _: object) -> None:
        found, results = model.predict(held_out, BATCH, verbose=0), []
        for index, (file, scale) in enumerate(zip(files, scales, strict=True)):
            kept = [found[name][index][: found["num_detections"][index]] for name in ("boxes", "confidence", "classes")]
            for box, score, label in zip(*kept, strict=True):
                bbox = (np.append(box[:2], np.maximum(box[2:] - box[:2], 0)) / scale).tolist()
                names = {"file_name": file.name, "category_name": arguments.classes[int(label)]}
                results.append(
                    {"image_id": index, "category_id": int(label), "bbox": bbox, "score": float(score)} | names
                )
        path = arguments.out / f"epoch{epoch + 1}.json"
        epochs.append({"time": time.time(), "results": str(path)})
        path.write_text(json.dumps(results))

    callback = tf.keras.callbacks.LambdaCallback(on_batch_end=stop_when_due, on_epoch_end=record)
    model.fit(training_batches(pictures, labels), epochs=10**6, callbacks=[callback], verbose=0)
    print(json.dumps(epochs))


if __name__ == "__main__":
    main()
