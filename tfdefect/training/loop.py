"""The loop around the compiled step: progress, validation, history and checkpoints."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import tensorflow as tf
from tqdm.auto import tqdm

from tfdefect.errors import UserError
from tfdefect.pipeline.views import Views
from tfdefect.run_folder import RunFolder
from tfdefect.signals import catch_stop_signals
from tfdefect.training.checkpoints import Progress, save_checkpoint
from tfdefect.training.distributed.cluster import join_cluster
from tfdefect.training.failures import DIVERGENCE_ADVICE, how_to_continue
from tfdefect.training.history import History
from tfdefect.training.inputs import step_inputs
from tfdefect.training.schedule import Schedule
from tfdefect.training.step import TrainStep

log = logging.getLogger(__name__)

Scores = dict[str, float | None]

MOST_SKIPPED = 0.5  # share of the recent steps, and of a whole run's
SAVING_SHARE = 0.05  # of the time, at most, goes on checkpoints at the ends of epochs
LOOK_EVERY = 10  # steps between looks at the loss, which make the host wait for the device


class Loop:
    """Every worker takes the steps; only the chief validates and writes."""

    def __init__(
        self, step: TrainStep, views: Views, validate: Callable[[int], Scores], run: RunFolder, progress: Progress
    ) -> None:
        self.step, self.views, self.validate, self.run, self.progress = step, views, validate, run, progress
        self.config, self.team = step.config, join_cluster()
        self.schedule = Schedule(self.config, len(views.photos))
        self._history = History(run)
        self._saved_at, self._save_seconds = time.monotonic(), 0.0
        self._started = time.monotonic() - progress.seconds

    def train(self) -> None:
        """Take the remaining steps. On Ctrl-C or SIGTERM, save and raise KeyboardInterrupt."""
        schedule, progress = self.schedule, self.progress
        inputs = step_inputs(self.views, schedule, progress.step, self.step.devices, self.team.place)
        traced: set[bool] = set()
        hidden = None if self.team.place.is_chief else True
        bar = tqdm(total=schedule.steps, initial=progress.step, unit="step", smoothing=0.05, disable=hidden)
        with bar, catch_stop_signals() as stop:
            self._history.write(progress.history)
            if self._close_epoch():  # the last process saved just before doing so
                self._save()
            while progress.step < schedule.steps:
                with self._saved_on_failure():
                    batches, settings = next(inputs)
                if (frozen := schedule.frozen(progress.step)) not in traced:
                    traced.add(frozen)
                    with bar.external_write_mode():
                        wait = ", which can take XLA minutes," if self.step.xla else ""
                        log.info("Compiling the step%s and training.", wait)
                loss = self.step(batches, settings, frozen)
                progress.step += 1
                bar.update()
                epoch, within = divmod(progress.step, schedule.steps_per_epoch)
                looks = not within or progress.step % LOOK_EVERY == 0
                if looks:
                    self._refuse_skipping(float(self.step.recently_skipped.numpy()), "the recent")
                    bar.set_postfix(epoch=epoch + bool(within), loss=f"{float(loss):.3f}", refresh=False)
                # Workers must stop after the same step, and asking them all makes the host wait too.
                if (looks or self.team.alone) and self.team.any(stop.is_set()):
                    self._save()
                    raise KeyboardInterrupt(
                        f"Stopped and saved after step {progress.step}. {how_to_continue(self.run)}"
                    )
                if not within:
                    with bar.external_write_mode():
                        self._close_epoch()
                if progress.step == schedule.steps or self._save_is_due(not within):
                    self._save()
            if self.team.any(stop.is_set()):
                raise KeyboardInterrupt(f"Stopped and saved before the export. {how_to_continue(self.run)}")
        self._refuse_skipping(sum(row["skipped_steps"] for row in progress.history) / schedule.steps, "its")

    def _refuse_skipping(self, share: float, which: str) -> None:
        if share > MOST_SKIPPED:
            raise UserError(
                f"Training has diverged: by step {self.progress.step}, most of {which} steps had a gradient that was "
                f"not finite. None of those reached the weights. {DIVERGENCE_ADVICE}"
            )

    @contextmanager
    def _saved_on_failure(self) -> Iterator[None]:
        """For work between steps, such as reading photos, which leaves the state fit to go on from."""
        try:
            yield
        except (UserError, tf.errors.OpError, MemoryError):
            self._save()
            raise

    def _close_epoch(self) -> bool:
        """Validate and record the epoch that has ended, and say whether that was still to do."""
        progress, schedule = self.progress, self.schedule
        epoch = progress.step // schedule.steps_per_epoch
        if not self.team.place.is_chief or len(progress.history) == epoch:
            return False
        scores: Scores = dict.fromkeys(("val_loss", "val_map50", "val_ap"))
        if schedule.validates(epoch):
            log.info("Validating.")
            with self._saved_on_failure():
                scores = self.validate(epoch - 1)
            score = (scores["val_map50"] or 0) + (scores["val_ap"] or 0)
            if score >= progress.best_score:
                progress.best_score, progress.best_epoch = score, epoch
                progress.best_weights = self.step.averaged.get_weights()
        losses, skipped = self._take_totals()
        seconds = round(time.monotonic() - self._started, 1)
        rate = schedule.rate(progress.step - 1)
        row = {"epoch": epoch, "seconds": seconds, "rate": rate, **losses, **scores, "skipped_steps": skipped}
        progress.history.append(row)
        with self._saved_on_failure():
            self._history.write(progress.history)
        if schedule.validates(epoch):
            shown = {"loss": losses["loss"], **scores}
            figures = ", ".join(f"{name} {value:.3f}" for name, value in shown.items() if value is not None)
            figures += f"; {skipped} step(s) skipped as not finite" if skipped else ""
            log.info("Epoch %d of %d, %.0f s: %s", epoch, self.config.train.epochs, seconds, figures)
        return True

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

    def _save(self) -> None:
        if not self.team.place.is_chief or not self.progress.step:
            return
        began = time.monotonic()
        self.progress.seconds = began - self._started
        save_checkpoint(self.run.checkpoints, self.step.state, self.progress)
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - began
