"""Driving Keras callbacks from our own loop."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from tfdefect.detectors import Detector
from tfdefect.training.checkpoints import Progress
from tfdefect.training.schedule import Schedule


class CallbackDriver:
    """Callbacks get `detector`, which has the averaged weights. Its optimizer only stands for the loop's own.

    If they change its learning rate, that scales the whole schedule, through `progress.rate_scale`.
    """

    def __init__(
        self, callbacks: Sequence[keras.callbacks.Callback], detector: Detector, schedule: Schedule, progress: Progress
    ) -> None:
        train = schedule.config.train
        self._detector, self._progress, self._rate = detector, progress, np.float32(train.rate)
        rate, options = (
            train.rate * progress.rate_scale,
            {"weight_decay": train.weight_decay, "global_clipnorm": train.clip_norm},
        )
        if train.optimizer == "sgd":
            detector.compile(keras.optimizers.SGD(rate, train.momentum, nesterov=True, **options))
        else:
            detector.compile(keras.optimizers.AdamW(rate, beta_1=train.momentum, **options))
        detector.stop_training = False
        self._last_rate = detector.optimizer.learning_rate.numpy()
        self._callbacks = keras.callbacks.CallbackList(
            list(callbacks), model=detector, epochs=train.epochs, steps=schedule.steps_per_epoch, verbose=0
        )

    def notify(self, hook: str, *arguments: Any, logs: Mapping[str, Any] | None = None) -> None:
        """Call a hook such as `on_epoch_end`. Figures that were not measured are left out of its `logs`."""
        measured = {name: value for name, value in (logs or {}).items() if value is not None and name != "epoch"}
        getattr(self._callbacks, hook)(*arguments, logs=measured)
        if hook.startswith("on_epoch") and (rate := self._detector.optimizer.learning_rate.numpy()) != self._last_rate:
            self._last_rate, self._progress.rate_scale = rate, float(rate / self._rate)

    @property
    def stop_requested(self) -> bool:
        return bool(self._detector.stop_training)
