"""`compile`, `fit`, `evaluate` and `predict` for detectors. The loop and the update are Keras's own."""

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfdefect.config import Config
from tfdefect.detectors.postprocessing import PaddedDetections, detect_images, flag_crowded
from tfdefect.errors import UserError
from tfdefect.metadata import UNTUNED_THRESHOLD, Metadata
from tfdefect.ops.xla import xla_scope
from tfdefect.pipeline.augment import augment
from tfdefect.pipeline.batch import Batch, Targets
from tfdefect.pipeline.keras_format import as_uint8, checked_batch, from_batch, letterbox_batch, to_batch


class KerasTrainer(keras.Model):
    """The part of `Detector` that Keras drives. `pipeline.keras_format` describes the data."""

    loss_names: ClassVar[tuple[str, ...]]  # the terms that `losses` gives
    jit_compile: bool

    def __init__(self, network: keras.Model, config: Config, metadata: Metadata, **kwargs: Any) -> None:
        super().__init__(dtype=network.dtype_policy, autocast=False, **kwargs)
        self.network, self.config, self._metadata = network, config, metadata
        # Weights, so that callbacks save and restore them with the network that they belong to.
        self.thresholds = self._add_state("thresholds", np.array(metadata.thresholds))
        self.epochs_trained = self._add_state("epochs_trained", np.array(0.0))
        self.mosaic = self._add_state("mosaic", np.array(config.augment.mosaic))
        self.seeds = keras.random.SeedGenerator(config.train.seed)
        self.loss_means = [keras.metrics.Mean(name) for name in self.loss_names]
        self.built = True

    def _add_state(self, name: str, value: np.ndarray) -> keras.Variable:
        return self.add_weight(
            value.shape, lambda *_, **__: value, "float64", trainable=False, autocast=False, name=name
        )

    @property
    def metadata(self) -> Metadata:
        """Class names, input size, thresholds and whatever else an export carries."""
        return self._metadata.model_copy(update={"thresholds": tuple(self.thresholds.numpy().tolist())})

    @metadata.setter
    def metadata(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self.thresholds.assign(np.array(metadata.thresholds))

    def losses(self, outputs: Any, targets: Targets, epoch: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Weighted loss terms summed over the batch, and the number of positives to divide them by.

        The division is left to the caller, who may first add up several devices' and passes' shares.
        """
        raise NotImplementedError

    def call(self, images: tf.Tensor, training: bool | None = None) -> dict[str, tf.Tensor]:
        return self.network(keras.ops.cast(images, "float32"), training=training)

    def compile(self, optimizer: Any = None, loss: Any = None, **kwargs: Any) -> None:
        """As `keras.Model.compile`, without a `loss`: the detector has its own.

        Args:
            optimizer: By default Adam, or SGD where the preset has it, at the preset's backbone learning rate.

        Example:
            >>> detector.compile(keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(1e-3, 5000)))
        """
        if loss is not None:
            raise UserError("A detector has its own losses. Change them with settings such as loss.box_weight.")
        if optimizer is None:
            train = self.config.train
            rate, momentum = train.rate * (train.backbone_rate or 1), train.momentum
            if train.optimizer == "sgd":
                optimizer = keras.optimizers.SGD(rate, momentum, nesterov=True, global_clipnorm=train.clip_norm)
            else:
                optimizer = keras.optimizers.Adam(rate, momentum, global_clipnorm=train.clip_norm)
        super().compile(optimizer, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)

    def fit(self, x: tf.data.Dataset, *, callbacks: Any = None, validation_data: Any = None, **kwargs: Any) -> Any:
        """As `keras.Model.fit`, with the preset's augmentation. Images of another size are letterboxed.

        Args:
            x, validation_data: Batched datasets, from `tfdefect.tf_dataset` or in the same format.

        Returns:
            The `History` of the loss and its terms.

        Example:
            >>> detector.fit(train, epochs=20, callbacks=[tfdefect.callbacks.MeanAveragePrecision(val)])
        """
        validation_data = None if validation_data is None else self._prepare(validation_data)
        callbacks, kwargs = [_EpochState(), *keras.tree.flatten(callbacks or [])], {"shuffle": False, **kwargs}
        return super().fit(self._prepare(x), callbacks=callbacks, validation_data=validation_data, **kwargs)

    def evaluate(self, x: tf.data.Dataset, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`: the loss and its terms, without augmentation. For mAP, see `tfdefect.evaluate`."""
        return super().evaluate(self._prepare(x), **kwargs)

    def _prepare(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        if not isinstance(dataset, tf.data.Dataset):
            raise UserError("A detector takes a batched tf.data.Dataset, such as one from tfdefect.tf_dataset.")
        model = self._metadata
        # Flags become numbers, because under a distribution strategy Keras averages the first batch.
        prepare = tf.autograph.experimental.do_not_convert(
            lambda *element: from_batch(letterbox_batch(model, checked_batch(model, *element)), tf.float32)
        )
        return dataset.map(prepare).prefetch(2)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch, seed = to_batch(*data), tf.cast(self.seeds.next(), tf.int32)
        with xla_scope(self.jit_compile):
            images, targets = augment(batch, self.config.augment, tf.cast(self.mosaic, tf.float32), seed)
            return super().train_step(from_batch(Batch(images, batch.extents, targets)))

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        with xla_scope(self.jit_compile):
            return super().test_step(data)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        terms, positives = self.losses(
            y_pred, to_batch(x, y, sample_weight).targets, tf.convert_to_tensor(self.epochs_trained)
        )
        per_positive = [terms[name] / tf.maximum(positives, 1) for name in self.loss_names]
        for mean, term in zip(self.loss_means, per_positive, strict=True):
            mean.update_state(term, tf.shape(x)[0])
        penalties = [tf.cast(penalty, tf.float32) for penalty in self.network.losses]
        return tf.add_n([*per_positive, *penalties]) / tf.distribute.get_strategy().num_replicas_in_sync

    def predict_step(self, data: Any) -> PaddedDetections:
        """The SavedModel's outputs for each image, seen whole."""
        images, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        return flag_crowded(detect_images(self.dense, self._metadata, as_uint8(images)), self._metadata)

    def make_predict_function(self, force: bool = False) -> None:
        jit_compile, self.jit_compile = self.jit_compile, False  # XLA has neither our NMS nor area resizing
        super().make_predict_function(force)
        self.jit_compile = jit_compile


class _EpochState(keras.callbacks.Callback):
    """Tells the compiled step what changes from epoch to epoch."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model.mosaic.assign(np.float64(self.model.config.augment.mosaic_at(epoch, self.params["epochs"])))
        self.model.thresholds.assign(np.full(self.model.thresholds.shape, UNTUNED_THRESHOLD))  # the old ones go stale
        stale = {"review": None, "familiarity": None, "threshold_origin": ""}
        self.model._metadata = self.model._metadata.model_copy(update=stale)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.epochs_trained.assign_add(1)
