"""What changes from step to step. It enters the compiled step as tensors, so that nothing is traced again."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfdefect.config import Config

MAX_WARMUP_SHARE = 0.3
VALIDATIONS = 10


class StepSettings(NamedTuple):
    rate: np.float32
    backbone_rate: np.float32
    average: np.float32  # decay of the weight average
    mosaic: np.float32
    epoch: np.int32  # from 0
    seed: np.ndarray  # [2] int32


@dataclass(frozen=True)
class Schedule:
    config: Config
    photos: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.photos / self.config.train.batch_size)

    @property
    def steps(self) -> int:
        return self.steps_per_epoch * self.config.train.epochs

    def frozen(self, step: int) -> bool:
        """Whether the backbone is frozen at `step`."""
        train = self.config.train
        return step // self.steps_per_epoch < round((train.frozen_share or 0) * train.epochs)

    def validates(self, epoch: int) -> bool:
        """Whether validation follows `epoch`, counted from 1."""
        train = self.config.train
        return epoch == train.epochs or epoch % (train.validate_every or math.ceil(train.epochs / VALIDATIONS)) == 0

    def rate(self, step: int) -> float:
        """A linear warm-up, then half a cosine down to the final rate."""
        train = self.config.train
        warmup = int(min(train.warmup_epochs * self.steps_per_epoch, MAX_WARMUP_SHARE * self.steps))
        if step < warmup:
            return train.rate * (step + 1) / warmup
        remaining = (1 + math.cos(math.pi * (step - warmup) / max(1, self.steps - 1 - warmup))) / 2
        return train.rate * (train.final_rate + (1 - train.final_rate) * remaining)

    def at(self, step: int) -> StepSettings:
        train, augment = self.config.train, self.config.augment
        return StepSettings(
            rate=np.float32(self.rate(step)),
            backbone_rate=np.float32(0 if self.frozen(step) else self.rate(step) * train.backbone_rate),
            average=np.float32(min(train.average, (1 + step) / (10 + step))),  # early weights are soon forgotten
            mosaic=np.float32(augment.mosaic_at(step, self.steps)),
            epoch=np.int32(step // self.steps_per_epoch),
            seed=np.array([train.seed, step], np.int32),
        )
