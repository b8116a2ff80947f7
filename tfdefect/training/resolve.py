"""Filling in the settings that depend on the data."""

import math
from collections.abc import Sequence

import numpy as np

from tfdefect.config import Config
from tfdefect.datasets.statistics import (
    MIN_BOX_SIZE,
    class_counts,
    resize_scales,
    target_labels,
    target_sizes,
    training_scales,
)
from tfdefect.equipment.classes import defect_classes_of
from tfdefect.equipment.zoom import measure_zoom
from tfdefect.metadata import Metadata, default_metadata
from tfdefect.records import Dataset
from tfdefect.training.run_record import describe_source
from tfdefect.training.schedule import Schedule

LOST_SHARE = 0.2  # of a class's boxes, above which whole photos will not do


def resolve_config(config: Config, dataset: Dataset) -> Config:
    """`config` with its input size, tiling, anchors, epochs, freezing and defect classes decided."""
    photos = dataset.splits["train"]
    config = config.with_input_size_for(np.array([(photo.height, photo.width) for photo in photos]))
    labels, tiled = target_labels(photos), target_sizes(photos) * config.tiles.scale
    whole = target_sizes(photos, resize_scales(config, photos))

    tiles, start_from, frozen_share = config.tiles.train, config.train.start_from, config.train.frozen_share
    if tiles is None:
        lost = (whole.min(axis=1) < MIN_BOX_SIZE) & (tiled.min(axis=1) > 2 * whole.min(axis=1))
        tiles = any(lost[labels == label].mean() > LOST_SHARE for label in np.unique(labels))
    epochs = config.train.epochs
    if max_steps := config.train.max_steps:
        epochs = min(epochs, math.ceil(max_steps / Schedule(config, len(photos)).steps_per_epoch))
    box_sizes = np.concatenate([whole, np.minimum(tiled, max(config.model.size or ()))]) if tiles else whole
    return config.with_anchors_for(box_sizes, inherited_head(config, dataset.classes)).with_settings(
        {
            "tiles.train": tiles,
            "train.epochs": epochs,
            "detect.defect_classes": defect_classes_of(config, dataset.classes, photos),
            "train.frozen_share": float(start_from is not None) if frozen_share is None else frozen_share,
        }
    )


def inherited_head(config: Config, class_names: Sequence[str]) -> Config | None:
    """The config of a starting model with the same classes, whose box layers would be wrong for any other anchors."""
    if config.train.start_from is None:
        return None
    source, known = describe_source(config.train.start_from)
    return source if known == tuple(class_names) else None


def describe_model(config: Config, dataset: Dataset) -> Metadata:
    """The metadata of a model with a resolved `config`, before its thresholds are chosen."""
    photos, names = dataset.splits["train"], dataset.classes
    metadata, scales = (
        default_metadata(config, names, config.detect.defect_classes or ()),
        training_scales(config, photos),
    )
    # Until a run has compared them, the views are those that it trains on.
    trained_views = "closer" if config.tiles.closer_share else "tiled"
    measured = {
        "category_ids": dataset.category_ids,
        "untrained_classes": tuple(np.array(names, object)[class_counts(photos, len(names)) == 0]),
        "scale": float(np.median(scales)),
        "zoom": measure_zoom(photos, np.array(metadata.is_defect), scales, metadata.size),
        "views": trained_views if config.detect.views == "auto" else config.detect.views,
        "whole_scale": float(resize_scales(config, photos).min()),
        "large_views": trained_views,
    }
    return metadata.model_copy(update=measured)
