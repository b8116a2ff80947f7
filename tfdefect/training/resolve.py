"""Filling in the settings that depend on the data. Nothing here imports TensorFlow."""

from pathlib import Path
from typing import Any

import numpy as np

from tfdefect.config import Config, CstdConfig, SsdConfig, nearest
from tfdefect.datasets.statistics import SMALLEST_LEARNABLE, target_labels, target_sizes, whole_scales
from tfdefect.errors import UserError
from tfdefect.evaluation.thresholds import UNTUNED_THRESHOLD
from tfdefect.metadata import Metadata, default_defect_classes
from tfdefect.ops.anchors import fit_shapes
from tfdefect.ops.letterbox import input_size_for
from tfdefect.records import Dataset
from tfdefect.training.run_record import describe_source

LOST_SHARE = 0.2  # of a class's boxes, above which whole photos will not do


def resolve_config(config: Config, dataset: Dataset) -> Config:
    """`config` with its input size, tiling, anchors, freezing and defect classes decided."""
    photos = dataset.splits["train"]
    if config.model.size is None:
        assert isinstance(config, CstdConfig)
        sizes = np.array([(photo.height, photo.width) for photo in photos])
        config = config.with_settings({"model.size": input_size_for(sizes, config.model.long_side)})
    labels, tiled = target_labels(photos), target_sizes(photos) * config.tiles.scale
    whole = target_sizes(photos, whole_scales(config, photos))

    decided: dict[str, Any] = {"detect.defect_classes": _defect_classes(config, dataset.classes)}
    tiles = config.tiles.train
    if tiles is None:
        lost = (whole.min(axis=1) < SMALLEST_LEARNABLE) & (tiled.min(axis=1) > 2 * whole.min(axis=1))
        tiles = decided["tiles.train"] = any(lost[labels == label].mean() > LOST_SHARE for label in np.unique(labels))
    if isinstance(config, CstdConfig) and config.model.anchors is None:
        seen = np.concatenate([whole, np.minimum(tiled, max(config.model.size or ()))]) if tiles else whole
        decided["model.anchors"] = _inherited_anchors(config.train.start_from, dataset.classes) or fit_shapes(seen)
    if config.train.frozen_share is None:
        decided["train.frozen_share"] = float(config.train.start_from is not None)
    return config.with_settings(decided)


def describe_model(config: Config, dataset: Dataset) -> Metadata:
    """The metadata of a model with a fitted `config`, before its thresholds are chosen."""
    assert config.model.size is not None and config.detect.defect_classes is not None
    whole_scale = np.median(whole_scales(config, dataset.splits["train"]).min(axis=1))
    return Metadata(
        preset=config.preset,
        classes=dataset.classes,
        category_ids=dataset.category_ids,
        defect_classes=config.detect.defect_classes,
        thresholds=(UNTUNED_THRESHOLD,) * len(dataset.classes),
        size=config.model.size,
        stretch=isinstance(config, SsdConfig),
        scale=config.tiles.scale if config.tiles.train else float(whole_scale),
        score_floor=config.detect.score_floor,
        nms_iou=config.detect.nms_iou,
        max_detections=config.detect.max_detections,
        vote=config.detect.vote,
    )


def _inherited_anchors(source: Path | None, classes: tuple[str, ...]) -> tuple[tuple[float, float], ...] | None:
    """Those of a starting model with the same classes, whose box layers would be wrong for any others."""
    if source is None:
        return None
    config, known = describe_source(source)
    return config.model.anchors if isinstance(config, CstdConfig) and known == classes else None


def _defect_classes(config: Config, classes: tuple[str, ...]) -> tuple[str, ...]:
    named = config.detect.defect_classes
    for name in set(named or ()) - set(classes):
        raise UserError(f"detect.defect_classes: no class '{name}'. Did you mean '{nearest(name, list(classes))}'?")
    return named or default_defect_classes(classes)
