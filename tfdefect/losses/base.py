"""What our losses share."""

from typing import Any, ClassVar

import keras


class SummedLoss(keras.losses.Loss):
    """A loss that sums by default, because a mean over anchors would depend on how many are background."""

    settings: ClassVar[tuple[str, ...]] = ()  # attributes that `get_config` stores

    def __init__(self, reduction: str | None = "sum", **kwargs: Any) -> None:
        super().__init__(reduction=reduction, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{name: getattr(self, name) for name in self.settings}}
