"""Keras loss classes. Each gives one value an anchor and, by default, sums them: divide by the positives.

All take `reduction`, `name` and `dtype`, and are called as `loss(y_true, y_pred, sample_weight)` with weights [B,A].
"""

from tfdefect.losses.box import CIoULoss, SmoothL1Loss
from tfdefect.losses.classification import HardNegativeLoss, SoftmaxFocalLoss
from tfdefect.losses.cost_sensitive import CostSensitiveConfidenceLoss, CostSensitiveFocalLoss, cost_factor

__all__ = [
    "CIoULoss",
    "CostSensitiveConfidenceLoss",
    "CostSensitiveFocalLoss",
    "HardNegativeLoss",
    "SmoothL1Loss",
    "SoftmaxFocalLoss",
    "cost_factor",
]
