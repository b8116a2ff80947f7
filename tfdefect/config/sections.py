"""The sections of a config that every detector shares. docs/settings.md is generated from the descriptions."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from tfdefect.config.fields import Count, Decay, Fraction, Index, NonNegative, Positive, Scale, Settings, Share, setting
from tfdefect.limits import PRE_NMS_TOP_K

Gates = Literal["sigmoid", "identity", "residual"]


class ModelSettings(Settings):
    pretrained: bool = setting(True, "Start a built-in backbone from ImageNet weights.")
    weights_folder: Path | None = setting(None, "A folder with those weights, to use instead of the Hugging Face hub.")
    size: tuple[int, int] | None
    gates: Gates = setting(
        "sigmoid", "Attention gates: x·σ, which starts as a random mask; x·2σ, which starts as x; or x + x·σ."
    )


class AugmentSettings(Settings):
    flip: Share = setting(0.0, "Probability of a horizontal flip.")
    flip_vertical: Share = setting(0.0, "Probability of a vertical flip.")
    transpose: Share = setting(0.0, "Probability of swapping x and y. With both flips, this gives 90° rotations.")
    zoom: NonNegative = setting(0.0, "Scale jitter: the factor lies between e^−zoom and e^zoom.", le=1.5)
    translate: NonNegative = setting(0.0, "Largest random shift, as a fraction of the image's side.", le=0.5)
    brightness: Share = setting(0.0, "Colour jitter: brightness is scaled by up to 1 ± this.")
    contrast: Share = setting(0.0, "Colour jitter: contrast is scaled by up to 1 ± this.")
    saturation: Share = setting(0.0, "Colour jitter: saturation is scaled by up to 1 ± this.")
    mosaic: Share = setting(0.0, "Probability of a mosaic of four photos.")
    focus: Share = setting(0.0, "Probability of an object-centred crop, which prefers small objects.")
    settle: Share = setting(0.0, "Close mosaic: the last fraction of the run that has no mosaics.")

    def mosaic_at(self, done: int, total: int) -> float:
        """The probability of a mosaic once `done` of `total` steps or epochs are behind."""
        return self.mosaic if done < (1 - self.settle) * total else 0.0


class TileSettings(Settings):
    train: bool | None = setting(False, "Train on tiles (slices) of large photos; null: if resizing would erase boxes.")
    scale: Scale = setting(1.0, "Resolution of the tiles, in input pixels per photo pixel.")
    whole_share: Share = setting(0.25, "Probability of showing the whole photo instead, for long objects.")
    empty_share: Share = setting(0.15, "Probability that a tile is placed at random, and not on an object.")
    closer_share: Share = setting(0.0, "Probability of a closer view instead: an enlarged crop of the equipment.")


class DataSettings(Settings):
    format: str | None = setting(None, "The label format, needed only where two would fit.")
    photos: str | None = setting(None, "The photos' folder, where it is not found or not all photos are wanted.")
    labels: str | None = setting(None, "The labels' folder or file, where it is not found or there are several.")
    classes: str | None = setting(None, "The file with YOLO's class names, where it is not found or there are several.")
    exif: Literal["applied", "ignored"] | None = setting(
        None, "What the labelling tool did with EXIF orientation, where the labels cannot tell; null: infer it."
    )
    val_fraction: Fraction = setting(0.2, "Validation split: the fraction held out, on average, if the data has none.")
    split_seed: Index = setting(0, "Random seed of that split, and of the folds.")
    group_by: str | None = setting(None, "Group split: what keeps photos on one side; see docs/data.md.")
    folds: Index = setting(0, "K of K-fold cross-validation; 0 for a single split.")
    fold: Index = setting(0, "The fold that validates, from 0.")

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.folds == 1 or self.fold >= max(self.folds, 1):
            raise ValueError("folds is 0 or at least 2, and fold counts from 0 to folds - 1")
        return self

    @property
    def layout(self) -> dict[str, Any]:
        """The options of `load_dataset` that are set."""
        return self.model_dump(include={"format", "photos", "labels", "classes", "exif"}, exclude_none=True)


class TrainSettings(Settings):
    epochs: Count = setting(36, "Passes over the training photos.")
    max_steps: Count | None = setting(
        None, "Cut a large data set's epochs to the fewest with this many steps. Setting `train.epochs` alone lifts it."
    )
    batch_size: Count = setting(16, "Global batch size: photos an update, over all devices.")
    accumulate: Count = setting(1, "Gradient accumulation: the passes that a batch is cut into, to fit memory.")
    optimizer: Literal["adamw", "sgd"] = setting("adamw", "AdamW, or SGD with Nesterov momentum.")
    rate: Positive = setting(1e-4, "Learning rate, at its peak between the linear warm-up and the cosine decay.")
    backbone_rate: NonNegative = setting(1.0, "Learning rate multiplier of the backbone.")
    final_rate: Share = setting(0.01, "Final learning rate of the cosine decay, as a multiple of `train.rate`.")
    warmup_epochs: NonNegative = setting(3.0, "Length of the learning rate warm-up; at most 30% of the run.")
    momentum: Decay = setting(0.9, "Momentum of SGD, or β1 of AdamW.")
    weight_decay: NonNegative = setting(0.05, "Weight decay of the kernels: decoupled for AdamW, L2 for SGD.")
    clip_norm: Positive = setting(10.0, "Gradient clipping: the largest global norm.")
    average: Decay = setting(0.0, "EMA decay: the exponential moving average of the weights; 0 keeps the latest.")
    start_from: Path | None = setting(None, "Fine-tuning: a run, a saved detector or `starter` to take weights from.")
    frozen_share: Share | None = setting(
        None, "Freeze the backbone for this first fraction of the epochs; null: 1 with `train.start_from`, else 0."
    )
    seed: Index = setting(0, "Random seed of the initial weights, the shuffling and the augmentation.", lt=2**31)
    validate_every: Count | None = setting(
        None, "Validation frequency in epochs; null: about ten times a run, or every epoch if there are callbacks."
    )

    @model_validator(mode="after")
    def _passes_are_equal(self) -> Self:
        if self.batch_size % self.accumulate:
            raise ValueError(f"batch_size={self.batch_size} must be a multiple of accumulate={self.accumulate}")
        return self


class DetectSettings(Settings):
    score_floor: Fraction = setting(0.001, "Score threshold before NMS: the lowest confidence that is kept.")
    nms_iou: Share = setting(0.6, "IoU threshold of non-maximum suppression (NMS), which is per class.")
    vote: bool = setting(False, "Box voting: move each box to the weighted mean of those that NMS drops for it.")
    flips: bool = setting(False, "Test-time augmentation (TTA) with the flips of training. It doubles the time.")
    views: Literal["auto", "whole", "closer", "tiled"] = setting(
        "tiled", "How prediction sees a photo; auto: whichever does best on the validation photos."
    )
    max_detections: Count = setting(300, "Detections per image, at most.", le=PRE_NMS_TOP_K)
    recall: Scale | None = setting(None, "Choose each class's confidence threshold for this recall; null: best F1.")
    max_passed: Fraction = setting(0.05, "The fraction of defective photos that the review threshold may let pass.")
    unfamiliar_share: Decay = setting(
        0.0, "Out-of-distribution check: the fraction of ordinary photos that may be `not recognised`; 0: no check."
    )
    defect_classes: tuple[str, ...] | None = setting(
        None, "The classes that make a photo defective; null: all but the equipment, inferred from the labels."
    )


class MachineSettings(Settings):
    """How the work is carried out. These may differ when a run resumes."""

    precision: Literal["auto", "float32", "bfloat16", "float16"] = setting("auto", "Mixed precision (AMP).")
    xla: bool | None = setting(None, "Compile the training step with XLA (`jit_compile`); null: on a GPU.")
    cache_megabytes: Index = setting(2048, "Size of the RAM cache of decoded photos.")
    checkpoint_minutes: NonNegative = setting(5.0, "Longest time between checkpoints.")
