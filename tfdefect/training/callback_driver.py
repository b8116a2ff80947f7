"""Driving Keras callbacks from our own loop."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from tfdefect.detectors import Detector
from tfdefect.training.schedule import Schedule

Callbacks = Sequence[keras.callbacks.Callback]


class CallbackDriver:
    """Callbacks get `detector`, which has the averaged weights. Its optimizer only stands for the loop's own."""

    def __init__(self, callbacks: Callbacks, detector: Detector, schedule: Schedule, peak_rate: float | None) -> None:
        self.detector, train = detector, schedule.config.train
        rate = train.rate if peak_rate is None else peak_rate
        options = {"weight_decay": train.weight_decay, "global_clipnorm": train.clip_norm}
        if train.optimizer == "sgd":
            detector.compile(keras.optimizers.SGD(rate, train.momentum, nesterov=True, **options))
        else:
            detector.compile(keras.optimizers.AdamW(rate, beta_1=train.momentum, **options))
        detector.stop_training = False
        self._callbacks = keras.callbacks.CallbackList(
            keras.tree.flatten(callbacks),
            model=detector,
            epochs=train.epochs,
            steps=schedule.steps_per_epoch,
            verbose=0,
        )

    def notify(self, hook: str, *arguments: Any, logs: Mapping[str, Any]) -> None:
        """Call a hook such as `on_epoch_end`. Figures that were not measured are left out of its `logs`."""
        measured = {name: value for name, value in logs.items() if value is not None and name != "epoch"}
        weights = self.detector.get_weights() if hook == "on_train_end" else None
        getattr(self._callbacks, hook)(*arguments, logs=measured)
        if weights:  # EarlyStopping may have put back its best, but a run keeps its own best and its last
            self.detector.set_weights(weights)

    @property
    def peak_rate(self) -> float:
        """`train.rate`, as the callbacks have left it."""
        return float(self.detector.optimizer.learning_rate.numpy())
