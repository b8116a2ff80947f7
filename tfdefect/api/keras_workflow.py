"""`tfdefect.create_detector` and `tfdefect.tf_dataset`, for training with `fit`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfdefect.api.train import backbone_setting
from tfdefect.config import Config, preset
from tfdefect.datasets import select_split
from tfdefect.datasets.leaks.manifest import SplitRecord, describe_splits, splits_of_model
from tfdefect.datasets.loading import DataPaths
from tfdefect.datasets.prepare import prepare_for_training
from tfdefect.detectors import Detector, build_detector
from tfdefect.equipment.classes import defect_classes_of
from tfdefect.errors import UserError
from tfdefect.metadata import default_metadata
from tfdefect.pipeline.keras_format import from_batch
from tfdefect.pipeline.loader import ordered_epoch, shuffled_epoch
from tfdefect.pipeline.views import Views
from tfdefect.records import Dataset, Photo, relabel
from tfdefect.training.resolve import describe_model, inherited_head, resolve_config
from tfdefect.training.transfer import transfer_weights


def create_detector(
    model: str,
    data: DataPaths | Dataset = (),
    *,
    class_names: Sequence[str] = (),
    backbone: keras.Model | str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Detector:
    """A new detector, to `compile` and `fit`. It follows Keras's global dtype policy and distribution strategy.

    Args:
        model: A preset, such as `cstd-lite`.
        data: Labelled photos, as paths or from `load_dataset`. They decide its classes, input size, anchors and tiles.
        class_names: Instead of `data`, for a `tf.data.Dataset` of your own. Label i is `class_names[i]`.
        backbone: Your own Keras model or its `.keras` file, as for `train`. Its weights are copied.
        settings: Changes to the preset, such as `{"model.size": 512}`. docs/settings.md lists them.

    Returns:
        The `Detector`, which is a `keras.Model`.

    Example:
        >>> detector = tfdefect.create_detector("cstd-lite", "photos/")
    """
    if bool(data) == bool(class_names) or isinstance(class_names, str) or len(set(class_names)) < len(class_names):
        raise UserError("Give either `data`, or `class_names` as a list of different names.")
    with backbone_setting(backbone) as own_backbone:
        config = preset(model).with_settings({**(settings or {}), **own_backbone})
        if data:
            earlier = splits_of_model(config.train.start_from)
            dataset = _read(data, config, earlier)
            splits_json = "" if dataset is data else json.dumps(describe_splits(dataset, earlier))
            dataset = replace(dataset, splits={"train": select_split(dataset, "train")[1]})
            config = resolve_config(config, dataset)
            metadata = describe_model(config, dataset)
        else:
            config = config.with_input_size_for(np.array([[4096, 4096]]))  # the largest square that the preset allows
            config = config.with_anchors_for(np.zeros((0, 2)), inherited_head(config, class_names))
            metadata, splits_json = default_metadata(config, class_names, defect_classes_of(config, class_names)), ""
        source = config.train.start_from
        config = config.with_settings({"model.pretrained": False}) if source else config
        detector = build_detector(config, len(metadata.classes), metadata=metadata)
    detector.splits_json = splits_json
    if source:
        transfer_weights(source, detector)
    return detector


def tf_dataset(
    data: DataPaths | Dataset, detector: Detector, split: str = "train", batch_size: int | None = None
) -> tf.data.Dataset:
    """One split of any data set that we read, for the detector's `fit`, `evaluate` and `predict`.

    Args:
        data: Paths, which are checked and split as `train.py` does it; or a data set from `load_dataset`, as it is.
        detector: Gives the input size, and the order of the classes, which are matched by name.
        split: `train` is shuffled each epoch, and cropped to tiles and closer views. Others keep their order.
        batch_size: By default the detector's `train.batch_size`.

    Returns:
        One epoch of `(images, targets)`: letterboxed uint8 [B,H,W,3] images, and a dict with `boxes` [B,M,4] as xyxy
        in their pixels, `labels` [B,M] padded with -1, `ignore` [B,M] and `extents` [B,2]. `fit` adds augmentation.

    Example:
        >>> train, val = (tfdefect.tf_dataset("photos/", detector, split) for split in ("train", "val"))
    """
    config, batch_size = detector.config, batch_size or detector.config.train.batch_size
    views = Views(labelled_photos(data, detector, split), config, detector.metadata.zoom)
    batches = (
        shuffled_epoch(views, batch_size, config.train.seed) if split == "train" else ordered_epoch(views, batch_size)
    )
    return batches.map(tf.autograph.experimental.do_not_convert(lambda batch: from_batch(batch)))


def labelled_photos(data: DataPaths | Dataset, detector: Detector, split: str) -> tuple[Photo, ...]:
    """The photos of a split, with labels that index the detector's classes."""
    earlier = json.loads(detector.splits_json) if detector.splits_json else None
    dataset, known = _read(data, detector.config, earlier), detector.metadata.classes
    if unknown := [name for name in dataset.classes if name not in known]:
        raise UserError(f"The detector has no class {unknown[0]!r}. Its classes are: {', '.join(known)}")
    return relabel(select_split(dataset, split)[1], dataset.classes, known)


def _read(data: DataPaths | Dataset, config: Config, earlier: SplitRecord | None) -> Dataset:
    return data if isinstance(data, Dataset) else prepare_for_training(data, config.data, earlier)
