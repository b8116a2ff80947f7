"""A run from end to end: build, train, choose thresholds, export, report."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import keras

from tfdefect.config import Config
from tfdefect.detectors import Detector, build_detector
from tfdefect.evaluation import Evaluation, choose_thresholds, score
from tfdefect.exporting.saved_model import write_saved_model
from tfdefect.files import replacing, writing
from tfdefect.media.photos import read_photo
from tfdefect.pipeline.views import Views
from tfdefect.records import Dataset
from tfdefect.reports.evaluation_page import METRICS_FILE, REPORT_FILE, write_evaluation
from tfdefect.run_folder import RunFolder
from tfdefect.training.checkpoints import Progress, list_checkpoints, restore_checkpoint
from tfdefect.training.distributed.cluster import join_cluster
from tfdefect.training.distributed.devices import Devices, choose_devices, precision_scope
from tfdefect.training.failures import explained
from tfdefect.training.loop import Loop
from tfdefect.training.resolve import describe_model
from tfdefect.training.step import TrainStep
from tfdefect.training.transfer import transfer_weights
from tfdefect.training.validation import Validator

log = logging.getLogger(__name__)


def build_step(config: Config, classes: Sequence[str], devices: Devices, resumed: bool = False) -> TrainStep:
    """A step with its starting weights. A `resumed` run will get them from a checkpoint, so none are fetched."""
    log.info("Building the network.")
    keras.utils.set_random_seed(config.train.seed)
    blank, source = config.with_settings({"model.pretrained": False}), config.train.start_from
    with devices.strategy.scope():
        with precision_scope(devices.precision):
            detector = build_detector(blank if resumed or source else config, len(classes))
        with precision_scope("float32"):
            averaged = build_detector(blank, len(classes)).network
        step = TrainStep(detector, averaged, config, devices.xla)
    if source and not resumed:  # outside the scope, where every worker would have to load the same model
        transfer_weights(source, detector.network, detector.backbone, classes)
    averaged.set_weights(detector.network.get_weights())
    return step


def train_run(
    run: RunFolder, config: Config, dataset: Dataset, scored: str, notes: Sequence[str], on_ready: Callable[[], None]
) -> Evaluation:
    """Train, or go on training, with a fitted `config`. The report is about the split named `scored`.

    `on_ready` is called once the starting weights are in hand, so that a failed start does not claim the folder.
    """
    devices, resumed = choose_devices(config), bool(list_checkpoints(run.checkpoints))
    with explained(run, config.train, devices.strategy.num_replicas_in_sync):
        step = build_step(config, dataset.classes, devices, resumed)
        progress = restore_checkpoint(run.checkpoints, step.state) if resumed else Progress()
        on_ready()
        detector, validator = _take_steps(run, dataset, devices, step, progress)
        log.info("Saving the last and the best network.")
        if devices.strategy.num_replicas_in_sync > 1:
            detector, validator = _on_one_device(detector, validator, step)
        with replacing(run.last) as partial:
            detector.network.save(partial)
        detector.network.set_weights(progress.best_weights)
        notes = [*notes, f"The weights are those of epoch {progress.best_epoch} of {config.train.epochs}."]
        return finish_run(run, config, dataset, detector, validator, scored, notes)


def assist_run(run: RunFolder, config: Config, dataset: Dataset) -> None:
    """The part of a worker that is not the chief: its share of each step, from the chief's state. It writes nothing."""
    devices = choose_devices(config)
    with explained(run, config.train, devices.strategy.num_replicas_in_sync):
        _take_steps(run, dataset, devices, build_step(config, dataset.classes, devices, resumed=True), Progress())


def _take_steps(
    run: RunFolder, dataset: Dataset, devices: Devices, step: TrainStep, progress: Progress
) -> tuple[Detector, Validator]:
    """Train to the end, and return the detector of the averaged weights with its validator."""
    config, team = step.config, join_cluster()
    progress.step = int(team.from_chief(str(progress.step).encode()))
    team.copy_from_chief(step.state)
    step.suit_loss_scale()
    detector = build_detector(config, len(dataset.classes), step.averaged)
    metadata = describe_model(config, dataset)
    photos, held_out = dataset.splits["train"], dataset.splits["val"]
    log.info(
        "%s: %.1fM parameters, input %d high and %d wide%s, on %s. %d photos to train on, %d to validate.%s",
        config.preset,
        detector.network.count_params() / 1e6,
        *metadata.size,
        " (tiles)" if config.tiles.train else "",
        devices,
        len(photos),
        len(held_out),
        f" Resuming after step {progress.step}." if progress.step else "",
    )
    validator = Validator(detector, held_out, config, metadata, step.photos_per_pass)
    Loop(step, Views(photos, config), validator, run, progress).train()
    return detector, validator


def _on_one_device(mirrored: Detector, validator: Validator, step: TrainStep) -> tuple[Detector, Validator]:
    """Copies that know nothing of replicas or workers, so that neither does what is exported."""
    config = step.config
    with precision_scope("float32"):
        detector = build_detector(config.with_settings({"model.pretrained": False}), mirrored.classes)
    detector.network.set_weights(mirrored.network.get_weights())
    return detector, Validator(detector, validator.photos, config, validator.predictor.metadata, step.photos_per_pass)


def finish_run(
    run: RunFolder,
    config: Config,
    dataset: Dataset,
    detector: Detector,
    validator: Validator,
    scored: str,
    notes: Sequence[str],
) -> Evaluation:
    """Choose thresholds for the detector's present weights, export it, and write the report."""
    with replacing(run.best) as partial:
        detector.network.save(partial)
    log.info("Choosing thresholds on the validation photos.")
    photos, detections = validator.photos, validator.detect(validator.photos)
    thresholds = choose_thresholds(photos, detections, dataset.classes, config.detect.recall)
    metadata = validator.predictor.metadata.model_copy(update={"thresholds": thresholds})
    sample = max(photos, key=lambda photo: len(photo.annotations))
    write_saved_model(detector, metadata, read_photo(sample.path), run.saved_model)

    log.info("Scoring the %s split, and writing the report.", scored)
    if scored == "val":
        notes = [
            *notes,
            "The epoch and the thresholds were chosen on these photos, so new ones will score a little lower.",
        ]
    else:
        photos = dataset.splits[scored]
        detections = validator.detect(photos)
    evaluation = score(
        photos, detections, dataset.classes, thresholds=thresholds, defect_classes=metadata.defect_classes, notes=notes
    )
    title = f"{config.preset} on the {scored} split"
    with writing(run.path), tempfile.TemporaryDirectory() as drafts:
        write_evaluation(drafts, evaluation, history=run.read_history(), title=title)
        for name in (METRICS_FILE, REPORT_FILE):  # whole or not at all, and last the one that marks a finished run
            with replacing(run.path / name) as partial:
                shutil.copyfile(Path(drafts, name), partial)
    return evaluation
