"""A detector in a Keras program: compile, fit, evaluate, predict, save."""

import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfdefect
from tests.support.batches import two_object_batch
from tests.support.small_run import SETTINGS
from tfdefect.api.keras_workflow import labelled_photos
from tfdefect.config.sections import AugmentSettings
from tfdefect.exporting.stored_metadata import store_metadata
from tfdefect.metadata import UNTUNED_THRESHOLD
from tfdefect.models.keras_utils import precision_scope
from tfdefect.pipeline.keras_format import checked_batch, letterbox_batch

STILL = {f"augment.{name}": 0 for name in AugmentSettings.model_fields}
BATCH = two_object_batch((64, 64))
IMAGES, BOXES, LABELS = BATCH.images.numpy(), BATCH.targets.boxes.numpy(), BATCH.targets.labels.numpy()


def new_detector(settings=()):
    keras.utils.set_random_seed(0)
    return tfdefect.create_detector("demo", class_names=["red", "green"], settings=SETTINGS | dict(settings))


def one_batch(images=IMAGES, boxes=BOXES, labels=LABELS):
    return tf.data.Dataset.from_tensors((images, {"boxes": boxes, "labels": labels}))


@pytest.fixture(scope="module")
def fitted():
    """Fitted to two images, which come at twice its input size, as floats, with ragged labels and any batch size."""
    boxes, labels = tf.ragged.constant(2 * BOXES, ragged_rank=1), tf.ragged.constant(LABELS)
    large = IMAGES.repeat(2, axis=1).repeat(2, axis=2).astype(np.float32)
    photos = tf.data.Dataset.from_tensor_slices((large, {"boxes": boxes, "labels": labels}))
    detector = new_detector(STILL)
    detector.compile()
    callback = tfdefect.callbacks.MeanAveragePrecision(photos.ragged_batch(2))
    history = detector.fit(photos.repeat(60).ragged_batch(2), epochs=2, callbacks=[callback], verbose=0).history
    return detector, history


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    fitted[0].save(file := tmp_path_factory.mktemp("saved") / "detector.keras")
    return file


def test_fit_learns_and_the_callback_reports_it(fitted):
    detector, history = fitted
    assert history.keys() == {"loss", "box_loss", "class_loss", "confidence_loss", "val_map50", "val_ap"}
    assert history["loss"][1] < history["loss"][0] / 2 and history["val_map50"][1] == 1
    assert history["loss"][1] == pytest.approx(sum(history[name][1] for name in detector.loss_names), rel=1e-4)
    assert UNTUNED_THRESHOLD not in detector.metadata.thresholds and detector.epochs_trained.numpy() == 2


def test_evaluate_gives_the_loss_that_the_detector_defines(fitted):
    detector = fitted[0]
    terms, positives = detector.losses(detector(IMAGES), BATCH.targets, epoch=2)
    expected = {name: float(term / positives) for name, term in terms.items()}
    found = detector.evaluate(one_batch(), return_dict=True, verbose=0)
    assert found == pytest.approx({"loss": sum(expected.values()), **expected}, rel=1e-4)
    detector.reset_metrics()
    assert detector.test_on_batch(IMAGES, {"boxes": BOXES, "labels": LABELS}, return_dict=True) == pytest.approx(found)


def test_predict_gives_boxes_in_the_pixels_of_its_images(fitted):
    found = fitted[0].predict(IMAGES.repeat(3, axis=1).repeat(3, axis=2), verbose=0)
    assert found.keys() == {"boxes", "scores", "classes", "num_detections", "crowded"}
    for image, label in np.ndindex(2, 2):
        best = found["boxes"][image][found["classes"][image] == label][0]
        assert tfdefect.ops.iou(best, 3 * BOXES[image, label]) > 0.7


def test_a_saved_detector_is_a_model_like_any_other(fitted, saved):
    detector, model = fitted[0], tfdefect.load(saved)
    assert model.metadata == detector.metadata
    expected, (found,) = detector.predict(IMAGES[:1], verbose=0), model.detect(IMAGES[:1])
    np.testing.assert_allclose(found.boxes[:2], expected["boxes"][0, :2], atol=0.01)
    np.testing.assert_allclose(found.scores[:2], expected["scores"][0, :2], atol=1e-4)
    assert model.predict(IMAGES[0]).to_dataframe()["class"].sort_values().tolist() == ["green", "red"]


def test_keras_reloads_it_with_its_optimizer_and_more_training_unsets_the_thresholds(fitted, saved):
    detector = keras.saving.load_model(saved)
    assert detector.metadata == fitted[0].metadata and detector.optimizer.iterations.numpy() == 120
    empty = one_batch(boxes=np.zeros((2, 0, 4)), labels=np.zeros((2, 0)))
    history = detector.fit(empty, verbose=0).history
    assert history["box_loss"] == [0] and history["confidence_loss"][0] > 0
    assert detector.metadata.thresholds == (UNTUNED_THRESHOLD,) * 2


def test_new_thresholds_are_stored_beside_the_same_weights(fitted, saved, tmp_path):
    metadata = fitted[0].metadata.model_copy(update={"thresholds": (0.25, 0.75), "threshold_origin": "Anew."})
    store_metadata(file := shutil.copyfile(saved, tmp_path / "copy.keras"), metadata)
    detector = keras.saving.load_model(file)
    assert detector.metadata == metadata and detector.optimizer.iterations.numpy() == 120
    assert all(map(np.array_equal, detector.network.get_weights(), fitted[0].network.get_weights(), strict=True))


def test_a_new_detector_starts_from_a_saved_one(fitted, saved):
    detector = new_detector({"train.start_from": saved})
    assert all(map(np.array_equal, detector.network.get_weights(), fitted[0].network.get_weights(), strict=True))


def test_a_bare_network_and_a_damaged_file_are_refused_by_name(fitted, saved, tmp_path):
    fitted[0].network.save(tmp_path / "network.keras")
    (tmp_path / "cut.keras").write_bytes(saved.read_bytes()[:5000])
    for name, cause in (("network", "detector.save"), ("cut", "damaged"), ("absent", "not found")):
        with pytest.raises(tfdefect.UserError, match=f"{name}.keras.*{cause}"):
            tfdefect.load(tmp_path / f"{name}.keras")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"images": IMAGES / 255}, "0 to 255"),
        ({"images": (IMAGES / 255 - 0.45) / 0.225}, "0 to 255"),
        ({"boxes": BOXES / 64}, "in pixels"),
        ({"boxes": np.concatenate([BOXES[..., :2], BOXES[..., 2:] - BOXES[..., :2]], -1)}, "left, top, right"),
        ({"boxes": BOXES * [1, 1, np.nan, 1]}, "Boxes must"),
        ({"boxes": BOXES * 10}, "in their images"),
        ({"labels": LABELS + 1}, "from 0 to 1"),
    ],
)
def test_data_in_another_convention_is_refused(fitted, mistake, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        next(iter(fitted[0]._prepare(one_batch(**mistake))))


def test_other_misuse_is_explained(fitted):
    ragged = one_batch(images=tf.RaggedTensor.from_tensor(IMAGES))
    for data in (one_batch().unbatch(), ragged, tf.data.Dataset.from_tensors(IMAGES), IMAGES):
        with pytest.raises(tfdefect.UserError, match="batch"):
            fitted[0].evaluate(data)
    with pytest.raises(tfdefect.UserError, match="own losses"):
        fitted[0].compile(loss="mse")


def test_letterboxing_moves_boxes_with_the_pixels(fitted):
    model, labels = fitted[0].metadata, {"boxes": [[[8, 4, 24, 20], [np.nan] * 4]], "labels": [[1, -1]]}
    batch = letterbox_batch(model, checked_batch(model, tf.fill((1, 32, 128, 3), 200.0), labels))
    assert batch.extents.numpy().tolist() == [[64, 16]] and batch.images[0, 15, 0, 0] == 200
    assert batch.targets.boxes.numpy().tolist() == [[[4, 2, 12, 10], [0, 0, 0, 0]]]
    assert batch.targets.valid.numpy().tolist() == [[True, False]] and batch.images[0, 16, 0, 0] == 114


def test_zero_padding_is_no_object_and_varying_counts_share_a_shape(fitted):
    def first_boxes(count):
        return IMAGES[0], {"boxes": tf.constant(BOXES[0])[:count], "labels": tf.constant(LABELS[0])[:count]}

    batches = fitted[0]._prepare(tf.data.Dataset.from_tensor_slices([1, 2, 0, 1]).map(first_boxes).padded_batch(2))
    labels = np.concatenate([targets["labels"] for _, targets in batches])
    assert labels.shape == (4, 16) and labels[:, :2].tolist() == [[0, -1], [0, 1], [-1, -1], [0, -1]]
    assert (labels[:, 2:] == -1).all()


def test_tf_dataset_matches_classes_by_name_and_reshuffles(scenes):
    data = tfdefect.load_dataset(scenes)
    detector = tfdefect.create_detector("demo", class_names=data.classes[::-1], settings=SETTINGS)
    val = list(tfdefect.tf_dataset(data, detector, "val", batch_size=3).unbatch())
    assert len(val) == 4
    for (image, labels), photo in zip(val, data.splits["val"], strict=True):
        count = len(photo.annotations)
        assert image.shape == (64, 64, 3) and (labels["labels"].numpy()[count:] == -1).all()
        assert labels["labels"].numpy()[:count].tolist() == (3 - photo.annotations.labels).tolist()
        np.testing.assert_allclose(labels["boxes"][:count], photo.annotations.boxes / 2, atol=1e-4)
    train = tfdefect.tf_dataset(scenes, detector, batch_size=5)
    first, second = ([image.numpy().tobytes() for image, _ in train.unbatch()] for _ in range(2))
    assert len(train) == 3 and first != second and set(first) == set(second) and len(set(first)) == 12
    with pytest.raises(tfdefect.UserError, match="has no class"):
        tfdefect.tf_dataset(data, new_detector())


def test_unsplit_data_is_scored_on_the_photos_that_were_held_out(tmp_path):
    data = tfdefect.write_demo_scenes(tmp_path / "data", train=10, val=0, test=0, size=(128, 96))
    detector = tfdefect.create_detector("demo", data, settings=SETTINGS)
    detector.save(tmp_path / "detector.keras")
    scored = tfdefect.evaluate(tmp_path / "detector.keras", data).photos
    assert [photo.path for photo in scored] == [photo.path for photo in labelled_photos(data, detector, "val")]
    assert 1 <= len(scored) <= 4  # a fifth on average, and at most twice that


@pytest.mark.slow
def test_the_callback_scores_as_evaluate_does_and_mixed_precision_exports(scenes, tmp_path):
    with precision_scope("bfloat16"):
        detector = tfdefect.create_detector("demo", scenes, settings=SETTINGS | {"model.size": 128})
    detector.compile(jit_compile=True)
    train, val = (tfdefect.tf_dataset(scenes, detector, split) for split in ("train", "val"))
    assert np.isfinite(detector.fit(train, validation_data=val, verbose=0).history["val_loss"]).all()
    assert detector.predict(val, verbose=0)["boxes"].shape == (4, 300, 4)
    detector.save(file := tmp_path / "detector.keras")

    detector = tfdefect.load_detector(file)
    assert detector.network.get_layer("boxes_0").compute_dtype == "float32"
    detector.compile()
    callbacks = [tfdefect.callbacks.MeanAveragePrecision(scenes)]
    history = detector.fit(train.repeat(40), callbacks=callbacks, verbose=0).history
    detector.save(file)
    exported = tfdefect.export(file, "savedmodel", tmp_path / "served")
    for model in (file, exported, tfdefect.load(file, fastest=True)):
        assert 0 < history["val_map50"][0] == pytest.approx(tfdefect.evaluate(model, scenes).metrics["map50"], abs=1e-3)
    assert tfdefect.load(exported).metadata == detector.metadata


@pytest.mark.slow
def test_the_ssd_fits_too():
    detector = tfdefect.create_detector("ssd-baseline", class_names=["a", "b"], settings={"model.pretrained": False})
    detector.backbone.trainable = False
    detector.compile()
    data = one_batch().unbatch().batch(2)
    assert np.isfinite(detector.fit(data, verbose=0).history["loss"]).all()
    assert detector.predict(data, verbose=0)["boxes"].max() <= 64.001


MIRRORED = """
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
from tests.detectors.test_fit import new_detector, one_batch
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    detector = new_detector()
    detector.compile(jit_compile=False)
losses = detector.fit(one_batch().repeat(10), epochs=2, validation_data=one_batch(), verbose=0).history["loss"]
assert losses[1] < losses[0], losses
"""


@pytest.mark.slow
def test_fit_runs_under_a_mirrored_strategy(request):
    done = subprocess.run([sys.executable, "-c", MIRRORED], cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
