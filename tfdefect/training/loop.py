"""The loop around the compiled step: progress, validation, callbacks, history and checkpoints."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tfdefect.errors import StorageError, UserError
from tfdefect.pipeline.views import Views
from tfdefect.run_folder import RunFolder
from tfdefect.signals import catch_stop_signals
from tfdefect.training.callback_driver import CallbackDriver
from tfdefect.training.checkpoints import Progress, save_checkpoint
from tfdefect.training.distributed.cluster import join_cluster
from tfdefect.training.failures import DIVERGENCE_ADVICE, how_to_continue
from tfdefect.training.history import History
from tfdefect.training.inputs import step_inputs
from tfdefect.training.schedule import Schedule
from tfdefect.training.step import TrainStep
from tfdefect.training.validation import Scores

log = logging.getLogger(__name__)

MAX_SKIPPED = 0.5  # share of the recent steps, and of a whole run's
SAVING_SHARE = 0.05  # of the time, at most, goes on checkpoints at the ends of epochs
LOG_EVERY = 10  # steps between readings of the loss, which make the host wait for the device


class Loop:
    """Every worker takes the steps; only the chief validates, writes, and has `callbacks`."""

    def __init__(
        self,
        step: TrainStep,
        views: Views,
        validate: Callable[[int], Scores],
        run: RunFolder,
        progress: Progress,
        callbacks: CallbackDriver | None = None,
        upload: Callable[[], None] = lambda: None,
    ) -> None:
        """`upload` copies the run folder to its bucket, if it has one."""
        self.step, self.views, self.validate, self.run, self.progress = step, views, validate, run, progress
        self.config, self.cluster, self.callbacks = step.config, join_cluster(), callbacks
        self.schedule = Schedule(self.config, len(views.photos))
        self._history, self._upload = History(run), upload
        self._saved_at, self._save_seconds = time.monotonic(), 0.0
        self._started = time.monotonic() - progress.seconds

    def train(self) -> None:
        """Take the remaining steps. On Ctrl-C or SIGTERM, save and raise KeyboardInterrupt."""
        schedule, progress, cluster = self.schedule, self.progress, self.cluster
        inputs = step_inputs(self.views, schedule, progress.step, self.step.devices, cluster.worker)
        traced: set[bool] = set()
        hidden = None if cluster.worker.is_chief else True
        progress_bar = tqdm(total=schedule.steps, initial=progress.step, unit="step", smoothing=0.05, disable=hidden)
        with progress_bar, catch_stop_signals() as stop:
            self._history.write(progress.history)
            self._notify("on_train_begin")
            if self._end_epoch():  # the last process saved just before doing so
                self._save()
            while progress.step < schedule.steps:
                epoch, index = divmod(progress.step, schedule.steps_per_epoch)
                begins_epoch = index == 0 or not traced  # a resumed run may start within one
                if begins_epoch and not self._begin_epoch(epoch):
                    break
                self._notify("on_train_batch_begin", index)
                with self._saved_on_failure():
                    batches, settings = next(inputs)
                if (frozen := schedule.frozen(progress.step)) not in traced:
                    traced.add(frozen)
                    with progress_bar.external_write_mode():
                        wait = ", which can take XLA minutes," if self.step.xla else ""
                        log.info("Compiling the step%s and training.", wait)
                loss = self.step(batches, settings, frozen)
                progress.step += 1
                progress_bar.update()
                self._notify("on_train_batch_end", index, loss=loss)
                epoch_ended = index + 1 == schedule.steps_per_epoch
                if reads_loss := epoch_ended or progress.step % LOG_EVERY == 0:
                    self._refuse_skipping(float(self.step.recently_skipped.numpy()), "the recent")
                    progress_bar.set_postfix(epoch=epoch + 1, loss=f"{float(loss):.3f}", refresh=False)
                # Workers must stop after the same step, and asking them all makes the host wait too.
                if (reads_loss or cluster.is_single_process) and cluster.any(stop.is_set()):
                    self._save()
                    raise KeyboardInterrupt(
                        f"Stopped and saved after step {progress.step}. {how_to_continue(self.run)}"
                    )
                if epoch_ended:
                    with progress_bar.external_write_mode():
                        self._end_epoch()
                if progress.step == schedule.steps or progress.stopped_early:
                    self._save()
                elif self._save_is_due(epoch_ended):
                    self._save(must_upload=False)
            if cluster.any(stop.is_set()):
                raise KeyboardInterrupt(f"Stopped and saved before the export. {how_to_continue(self.run)}")
        self._refuse_skipping(sum(row["skipped_steps"] for row in progress.history) / progress.step, "its")
        if progress.history:  # which only the chief keeps
            self._notify("on_train_end", **progress.history[-1])

    def _notify(self, hook: str, *arguments: int, **logs: Any) -> None:
        if self.callbacks:
            with self._saved_on_failure():
                self.callbacks.notify(hook, *arguments, logs=logs)

    def _begin_epoch(self, epoch: int) -> bool:
        """Pass on to every worker what the chief's callbacks have asked for, and say whether to go on."""
        if not self.progress.stopped_early:
            self._notify("on_epoch_begin", epoch)
        message = json.dumps([self.progress.stopped_early, self._rate_scale()])
        stopped, rate_scale = json.loads(self.cluster.broadcast(message.encode()))
        self.step.rate_scale.assign(rate_scale)
        return not stopped

    def _rate_scale(self) -> float:
        peak_rate = self.callbacks.peak_rate if self.callbacks else self.progress.peak_rate
        return 1.0 if peak_rate is None else peak_rate / float(np.float32(self.config.train.rate))

    def _record_peak_rate(self) -> None:
        """Only at the end of an epoch, because a run that resumes within one repeats `on_epoch_begin`."""
        if self.callbacks:
            self.progress.peak_rate = None if self._rate_scale() == 1 else self.callbacks.peak_rate

    def _refuse_skipping(self, share: float, which: str) -> None:
        if share > MAX_SKIPPED:
            raise UserError(
                f"Training has diverged: by step {self.progress.step}, most of {which} steps had a gradient that was "
                f"not finite. None of those reached the weights. {DIVERGENCE_ADVICE}"
            )

    @contextmanager
    def _saved_on_failure(self) -> Iterator[None]:
        """For work between steps, such as reading photos or a callback, which leaves the state fit to go on from."""
        try:
            yield
        except Exception:
            self._save()
            raise

    def _end_epoch(self) -> bool:
        """Validate and record the epoch that has ended, and say whether that was still to do."""
        progress, schedule = self.progress, self.schedule
        epoch = progress.step // schedule.steps_per_epoch
        if not self.cluster.worker.is_chief or len(progress.history) == epoch:
            return False
        # CSVLogger takes its columns from the first epoch, and EarlyStopping counts on every one.
        for_callbacks = self.callbacks and (epoch == 1 or self.config.train.validate_every is None)
        validated = for_callbacks or schedule.validates(epoch)
        scores = self._validate(epoch) if validated else dict.fromkeys(("val_loss", "val_map50", "val_ap"))
        losses, skipped = self._take_totals()
        seconds = round(time.monotonic() - self._started, 1)
        rate = schedule.rate(progress.step - 1) * self._rate_scale()
        row = {"epoch": epoch, "seconds": seconds, "rate": rate, **losses, **scores, "skipped_steps": skipped}
        progress.history.append(row)
        self._record_peak_rate()  # before too, in case a callback fails
        self._notify("on_epoch_end", epoch - 1, **row)
        self._record_peak_rate()
        if self.callbacks and self.callbacks.detector.stop_training and progress.step < schedule.steps:
            row |= scores if validated else self._validate(epoch)
            progress.stopped_early = True
        with self._saved_on_failure():
            self._history.write(progress.history)
        if row["val_loss"] is not None:
            figures = ", ".join(f"{name} {row[name]:.3f}" for name in ("loss", *scores) if row[name] is not None)
            figures += f"; {skipped} step(s) skipped as not finite" if skipped else ""
            log.info("Epoch %d of %d, %.0f s: %s", epoch, self.config.train.epochs, seconds, figures)
        return True

    def _validate(self, epoch: int) -> Scores:
        """The scores after `epoch`, counted from 1. The weights are kept if they are the best so far."""
        log.info("Validating.")
        with self._saved_on_failure():
            scores, progress = self.validate(epoch - 1), self.progress
        score = (scores["val_map50"] or 0) + (scores["val_ap"] or 0)
        if score >= progress.best_score:
            progress.best_score, progress.best_epoch = score, epoch
            progress.best_weights = {path: weight.numpy() for path, weight in self.step.averaged_weights.items()}
        return scores

    def _take_totals(self) -> tuple[Scores, int]:
        """The epoch's mean losses and its number of skipped steps. The sums start again."""
        totals = {name: float(total.numpy()) for name, total in self.step.totals.items()}
        for total in self.step.totals.values():
            total.assign(0.0)
        updates = round(totals.pop("updates"))
        totals = {"loss": sum(totals.values()), **totals}
        losses = {name: total / updates if updates else None for name, total in totals.items()}
        return losses, self.schedule.steps_per_epoch - updates

    def _save_is_due(self, epoch_ended: bool) -> bool:
        waited = time.monotonic() - self._saved_at
        cheap = epoch_ended and waited * SAVING_SHARE >= self._save_seconds
        return cheap or waited >= 60 * self.config.machine.checkpoint_minutes

    def _save(self, must_upload: bool = True) -> None:
        if not self.cluster.worker.is_chief or not self.progress.step:
            return
        began = time.monotonic()
        self.progress.seconds = began - self._started
        save_checkpoint(self.run.checkpoints, self.step.state, self.progress)
        try:
            self._upload()
        except StorageError as error:
            if must_upload:
                raise
            log.warning("%s Training goes on, and tries again at the next checkpoint.", error)
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - began
