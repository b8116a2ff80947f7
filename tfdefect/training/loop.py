"""The loop around the compiled step: progress, validation, history and checkpoints."""

from __future__ import annotations

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tqdm.auto import tqdm

from tfdefect.errors import UserError
from tfdefect.inference.run_folder import RunFolder
from tfdefect.pipeline.loader import training_batches
from tfdefect.pipeline.views import Views
from tfdefect.training.checkpoints import Progress, save_checkpoint
from tfdefect.training.history import History
from tfdefect.training.schedule import Schedule
from tfdefect.training.step import TrainStep
from tfdefect.training.validation import Validator

log = logging.getLogger(__name__)

MAX_SKIPPED = 20  # non-finite steps in a row
SAVING_SHARE = 0.05  # of the time, at most, goes on checkpoints at the ends of epochs
LOOK_EVERY = 10  # steps between looks at the loss, which make the host wait for the device


class Loop:
    def __init__(self, step: TrainStep, views: Views, validate: Validator, run: RunFolder, progress: Progress) -> None:
        self.step, self.views, self.validate, self.run, self.progress = step, views, validate, run, progress
        self.config = step.config
        self.schedule = Schedule(self.config, len(views.photos))
        self._history = History(run)
        self._saved_at, self._save_seconds = time.monotonic(), 0.0
        self._started = time.monotonic() - progress.seconds

    def train(self) -> None:
        """Take the remaining steps. On Ctrl-C or SIGTERM, save and raise KeyboardInterrupt."""
        schedule, progress = self.schedule, self.progress
        batches = self._batches()
        bar = tqdm(total=schedule.steps, initial=progress.step, unit="step", smoothing=0.05, disable=None)
        with bar, _stop_requests() as stop:
            while progress.step < schedule.steps:
                loss = self.step(next(batches), schedule.at(progress.step), schedule.frozen(progress.step))
                progress.step += 1
                bar.update()
                epoch, within = divmod(progress.step, schedule.steps_per_epoch)
                if not within or progress.step % LOOK_EVERY == 0:
                    self._refuse_divergence()
                    bar.set_postfix(epoch=epoch + bool(within), loss=f"{float(loss):.3f}", refresh=False)
                if not within:
                    with bar.external_write_mode():
                        self._end_epoch(epoch)
                if stop.is_set() or progress.step == schedule.steps or self._save_is_due(not within):
                    self._save()
                if stop.is_set():
                    raise KeyboardInterrupt(f"Stopped and saved. Continue with: --out {self.run.path} --resume")
        self._history.write(progress.history)

    def _batches(self) -> Iterator[Any]:
        train, strategy = self.config.train, self.step.strategy

        def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
            worker, workers = context.input_pipeline_id, context.num_input_pipelines
            batches = training_batches(self.views, train.batch_size, train.seed, self.progress.step, worker, workers)
            return batches.rebatch(context.get_per_replica_batch_size(train.batch_size), drop_remainder=True)

        return iter(strategy.distribute_datasets_from_function(for_worker))

    def _refuse_divergence(self) -> None:
        if float(self.step.skipped_in_a_row.numpy()) >= min(MAX_SKIPPED, self.schedule.steps):
            raise UserError(
                f"Training has diverged: by step {self.progress.step}, no recent gradient was finite. None of them "
                "reached the weights. Start a new run with a lower train.rate, or with machine.precision=float32."
            )

    def _end_epoch(self, epoch: int) -> None:
        progress, schedule = self.progress, self.schedule
        totals = {name: float(total.numpy()) for name, total in self.step.totals.items()}
        for total in self.step.totals.values():
            total.assign(0.0)
        updates = totals.pop("updates")
        losses = {
            name: total / updates if updates else None
            for name, total in {"loss": sum(totals.values()), **totals}.items()
        }
        scores: dict[str, float | None] = dict.fromkeys(("val_loss", "val_map50", "val_ap"))
        if schedule.validates(epoch):
            scores = self.validate(epoch - 1)
            score = (scores["val_map50"] or 0) + (scores["val_ap"] or 0)
            if score >= progress.best_score:
                progress.best_score, progress.best_epoch = score, epoch
                progress.best_weights = self.step.averaged.get_weights()
        seconds = round(time.monotonic() - self._started, 1)
        row = {"epoch": epoch, "seconds": seconds, "rate": schedule.rate(progress.step - 1), **losses, **scores}
        progress.history.append(row)
        self._history.write(progress.history)
        if schedule.validates(epoch):
            shown = {"loss": losses["loss"], **scores}
            figures = ", ".join(f"{name} {value:.3f}" for name, value in shown.items() if value is not None)
            log.info("Epoch %d of %d, %.0f s: %s", epoch, self.config.train.epochs, seconds, figures)

    def _save_is_due(self, epoch_ended: bool) -> bool:
        waited = time.monotonic() - self._saved_at
        cheap = epoch_ended and waited * SAVING_SHARE >= self._save_seconds
        return cheap or waited >= 60 * self.config.machine.checkpoint_minutes

    def _save(self) -> None:
        began = time.monotonic()
        self.progress.seconds = began - self._started
        save_checkpoint(self.run.checkpoints, self.step.state, self.progress)
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - began


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """An event that Ctrl-C and SIGTERM set, so that the step in hand can finish and be saved."""
    stop = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
