"""The base class of the losses."""

from typing import Any, ClassVar

import keras


class SummedLoss(keras.losses.Loss):
    """A loss that sums by default, because a mean over anchors would depend on how many are background.

    Args:
        reduction: As in `keras.losses.Loss`. With None, the result is each anchor's loss, [B,A].
        **kwargs: `name`, and a `dtype` of float32 or float64.
    """

    config_keys: ClassVar[tuple[str, ...]] = ()  # attributes that `get_config` stores

    def __init__(self, reduction: str | None = "sum", **kwargs: Any) -> None:
        super().__init__(reduction=reduction, **kwargs)
        if self.dtype not in ("float32", "float64"):
            raise ValueError(f"Box areas and sums over anchors do not fit {self.dtype}. Pass dtype='float32'.")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{name: getattr(self, name) for name in self.config_keys}}
