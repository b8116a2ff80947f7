"""A run from end to end: build, train, choose thresholds, export, report."""

import functools
import logging
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import keras

from tfdefect.config import Config
from tfdefect.detectors import Detector, build_detector
from tfdefect.evaluation import Evaluation, score
from tfdefect.exporting.saved_model import write_saved_model
from tfdefect.files import replacing, writing
from tfdefect.inference.dense import DenseModel
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes.saved_model import tensorflow_runtime
from tfdefect.media.photos import read_photo
from tfdefect.metadata import Metadata
from tfdefect.models.keras_utils import precision_scope
from tfdefect.pipeline.views import Views
from tfdefect.records import Dataset
from tfdefect.reports.evaluation_page import METRICS_FILE, REPORT_FILE, write_evaluation
from tfdefect.run_folder import RunFolder
from tfdefect.training.calibration import calibrate
from tfdefect.training.callback_driver import CallbackDriver, Callbacks
from tfdefect.training.checkpoints import Progress, list_checkpoints, restore_checkpoint
from tfdefect.training.distributed.cluster import join_cluster
from tfdefect.training.distributed.devices import Devices, choose_devices
from tfdefect.training.failures import explain_failures
from tfdefect.training.loop import Loop
from tfdefect.training.resolve import describe_model
from tfdefect.training.run_record import Plan, write_plan
from tfdefect.training.schedule import Schedule
from tfdefect.training.step import TrainStep
from tfdefect.training.transfer import transfer_weights
from tfdefect.training.validation import Validator
from tfdefect.verdicts import describe_classes

log = logging.getLogger(__name__)

SYNTHETIC_NOTE = "These are synthetic scenes: the figures show that training works, and say nothing about real photos."
VAL_NOTE = "The epoch, the views and the thresholds were chosen on these photos, so new ones will score a little lower."


def build_step(config: Config, metadata: Metadata, devices: Devices, resumed: bool = False) -> TrainStep:
    """A step with its starting weights. A `resumed` run will get them from a checkpoint, so none are fetched."""
    log.info("Building the network.")
    keras.utils.set_random_seed(config.train.seed)
    source = config.train.start_from
    with devices.strategy.scope():
        detector = _build(config, metadata, devices.precision, pretrained=not (resumed or source))
        step = TrainStep(detector, _build(config, metadata).network, config, devices.xla)
    if source and not resumed:  # outside the scope, where every worker would have to load the same model
        transfer_weights(source, detector)
    step.averaged.set_weights(detector.network.get_weights())
    return step


def _build(config: Config, metadata: Metadata, precision: str = "float32", pretrained: bool = False) -> Detector:
    config = config if pretrained else config.with_settings({"model.pretrained": False})
    with precision_scope(precision):
        return build_detector(config, len(metadata.classes), metadata=metadata)


def train_run(
    run: RunFolder, plan: Plan, dataset: Dataset, callbacks: Callbacks = (), upload: Callable[[], None] = lambda: None
) -> Evaluation:
    """Train, or go on training, as `plan` says. Then export the best weights and score them.

    `upload` is called whenever the run folder holds something new that must outlive this machine.
    """
    config, metadata = plan.config, describe_model(plan.config, dataset)
    devices, resumed = choose_devices(config), bool(list_checkpoints(run.checkpoints))
    with explain_failures(run, config.train, devices.strategy.num_replicas_in_sync):
        step = build_step(config, metadata, devices, resumed)
        progress = restore_checkpoint(run.checkpoints, step.state) if resumed else Progress()
        write_plan(run, plan)  # only now, so that a failed start does not claim the folder
        upload()
        validator = _take_steps(run, dataset, devices, step, progress, callbacks, upload)
        log.info("Saving the last and the best network.")
        # What is exported must know nothing of replicas or workers.
        detector = _build(config, metadata) if devices.strategy.num_replicas_in_sync > 1 else validator.detector
        best_weights = [progress.best_weights[path] for path in step.averaged_weights]
        for file, weights in ((run.last, step.averaged.get_weights()), (run.best, best_weights)):
            detector.network.set_weights(weights)
            with replacing(file) as partial:
                detector.network.save(partial)
        notes = [f"The weights are those of epoch {progress.best_epoch} of {config.train.epochs}."]
        if progress.stopped_early:
            notes.append(f"A callback stopped training after epoch {len(progress.history)}.")
        split, notes = ("val", [*notes, VAL_NOTE]) if plan.data else ("test", [SYNTHETIC_NOTE, *notes])
        evaluation = _export_and_score(run, dataset, detector, validator.predictor.runtime.batch_size, split, notes)
    upload()
    return evaluation


def train_worker(run: RunFolder, config: Config, dataset: Dataset) -> None:
    """The part of a worker that is not the chief: its share of each step, from the chief's state. It writes nothing."""
    devices = choose_devices(config)
    with explain_failures(run, config.train, devices.strategy.num_replicas_in_sync):
        step = build_step(config, describe_model(config, dataset), devices, resumed=True)
        _take_steps(run, dataset, devices, step, Progress())


def _take_steps(
    run: RunFolder,
    dataset: Dataset,
    devices: Devices,
    step: TrainStep,
    progress: Progress,
    callbacks: Callbacks = (),
    upload: Callable[[], None] = lambda: None,
) -> Validator:
    """Train to the end, and return the validator of the averaged weights."""
    config, cluster, metadata = step.config, join_cluster(), step.detector.metadata
    progress.step = int(cluster.broadcast(str(progress.step).encode()))
    cluster.broadcast_variables(step.state.values())
    step.adapt_loss_scale()
    detector = build_detector(config, len(dataset.classes), step.averaged, metadata)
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
    log.info("%s Change that with detect.defect_classes.", describe_classes(metadata.classes, metadata.defect_classes))
    validator = Validator(detector, step.photos_per_pass, devices.xla, tune_thresholds=bool(callbacks))
    validate = functools.partial(validator.validate, Views(held_out, config))
    driver = (
        CallbackDriver(callbacks, detector, Schedule(config, len(photos)), progress.peak_rate) if callbacks else None
    )
    Loop(step, Views(photos, config, metadata.zoom), validate, run, progress, driver, upload).train()
    return validator


def _export_and_score(
    run: RunFolder, dataset: Dataset, detector: Detector, batch_size: int, split: str, notes: list[str]
) -> Evaluation:
    """Calibrate the detector with its present weights, export it, and write the report on `split`."""
    config, photos = detector.config, dataset.splits["val"]
    model = DenseModel(detector, features=bool(config.detect.unfamiliar_share))
    runtime = tensorflow_runtime(model.dense, model.dense_one)
    runtime = replace(runtime, batch_size=min(runtime.batch_size, batch_size))
    calibration = calibrate(Predictor(runtime, detector.metadata), config, dataset)
    metadata, detections = calibration.metadata, calibration.detections
    sample = max(photos, key=lambda photo: len(photo.annotations))
    write_saved_model(detector, metadata, read_photo(sample.path), run.saved_model, model)

    log.info("Scoring the %s split, and writing the report.", split)
    if split != "val":
        photos = dataset.splits[split]
        detections = list(Predictor(runtime, metadata).detect(read_photo(photo.path) for photo in photos))
    evaluation = score(photos, detections, dataset.classes, model=metadata, notes=notes)
    evaluation.metrics["views"] = {"chosen": metadata.views, "validation": calibration.views}
    title = f"{config.preset} on the {split} split"
    with writing(run.path), tempfile.TemporaryDirectory() as drafts:
        write_evaluation(drafts, evaluation, history=run.read_history(), title=title)
        for name in (METRICS_FILE, REPORT_FILE):  # whole or not at all, and last the one that marks a finished run
            with replacing(run.path / name) as partial:
                shutil.copyfile(Path(drafts, name), partial)
    return evaluation
