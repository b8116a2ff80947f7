"""A user's own backbone, from its file to a resumed run. The example in docs/python.md exports one to every format."""

import shutil

import keras
import numpy as np
import pytest

import tfdefect
from tests.support.batches import small_step, two_object_batch
from tests.support.small_run import assert_same_state, command_line
from tfdefect.cli.main import main
from tfdefect.config import read_changes
from tfdefect.models.backbones.custom import load_backbone, takes_raw_pixels
from tfdefect.training.checkpoints import list_checkpoints
from tfdefect.training.schedule import Schedule

IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 64, 96, 3)).astype(np.float32)


def convolutions(count=5, first=(), **options):
    stages = [keras.layers.Conv2D(8, 3, 2, "same", name=f"stage{index}", **options) for index in range(count)]
    return keras.Sequential([keras.Input((32, 32, 3)), *first, *stages])


def saved(model, folder):
    model.save(folder / "own.keras")
    return str(folder / "own.keras")


@pytest.mark.parametrize("preprocesses", [False, True])
def test_it_gives_its_own_maps_from_the_pixels_that_it_expects(tmp_path, preprocesses):
    normalization = keras.layers.Normalization()
    normalization.adapt(IMAGES)
    model = convolutions(first=[normalization, keras.layers.BatchNormalization()] if preprocesses else [])
    config = tfdefect.preset("demo").with_settings({"model.size": (64, 96), "model.backbone": saved(model, tmp_path)})
    network = tfdefect.build_cstd(1, config.model)
    found = keras.Model(network.input, network.get_layer("neck_up0_lateral_conv").input)(IMAGES)
    expected = IMAGES if preprocesses else np.float32((IMAGES / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    for layer in model.layers[:-2]:
        expected = layer(expected)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("preprocess", "raw"),
    [
        (keras.applications.resnet50.preprocess_input, True),
        (keras.applications.mobilenet_v2.preprocess_input, True),
        (lambda images: keras.layers.Rescaling(1 / 255)(keras.layers.RandomFlip()(images)), True),
        (keras.layers.ZeroPadding2D(0), False),
    ],
)
def test_its_own_preprocessing_is_recognised(tmp_path, preprocess, raw):
    maps = [preprocess(images := keras.Input((None, None, 3)))]
    for _ in range(5):
        maps.append(keras.layers.Conv2D(4, 3, 2, "same")(maps[-1]) * 2)
    assert takes_raw_pixels(load_backbone(saved(keras.Model(images, maps[-1]), tmp_path), (64, 64))) is raw


def test_what_is_no_model_is_refused_at_once(tmp_path):
    for backbone in (keras.applications.MobileNetV2, "own.h5", "absent.keras"):
        with pytest.raises(tfdefect.UserError, match=r"\.keras"):
            tfdefect.train(model="demo", out=tmp_path / "run", backbone=backbone)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: convolutions(4), "no feature map at stride 32"),
        (
            lambda: keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(1)]),
            "include_top",
        ),
        (lambda: convolutions(first=[keras.layers.Lambda(lambda x: x)]), "safely.*[Ll]ambda"),
    ],
)
def test_an_unsuitable_model_is_refused_with_the_cause(tmp_path, build, message):
    with pytest.raises(tfdefect.UserError, match=f"own.keras.*{message}"):
        load_backbone(saved(build(), tmp_path), (64, 64))


def test_its_frozen_layers_and_regularizers_are_honoured(tmp_path):
    model = convolutions(
        first=[keras.layers.BatchNormalization(trainable=False)], kernel_regularizer=keras.regularizers.L2(1e4)
    )
    settings = {"train.optimizer": "sgd", "train.momentum": 0, "train.weight_decay": 0, "train.clip_norm": 1e9}
    step = small_step("demo", settings | {"model.backbone": saved(model, tmp_path), "machine.xla": False})
    settings = Schedule(step.config, photos=2).at(0)._replace(backbone_rate=np.float32(1e-5))
    for frozen in (True, False):
        step(two_object_batch((64, 64)), settings, frozen)
    before, after = model.get_weights(), step.detector.backbone.get_weights()
    assert all(map(np.array_equal, before[:4], after[:4], strict=True))
    np.testing.assert_allclose(after[4], before[4] * (1 - 1e-5 * 2 * 1e4), atol=1e-3)


def test_nested_models_and_an_input_in_a_list_survive_saving(tmp_path):
    images, frozen = keras.Input((None, None, 3)), keras.Sequential([keras.layers.Conv2D(4, 1)])
    frozen.trainable = False
    maps = [frozen(images)]
    for _ in range(5):
        maps.append(keras.layers.Conv2D(4, 3, 2, "same")(maps[-1]))
    model = keras.Model([images], maps)
    backbone = keras.saving.load_model(saved(load_backbone(saved(model, tmp_path), (64, 96)), tmp_path))
    assert len(backbone.trainable_weights) == 10
    for found, expected in zip(backbone(IMAGES), model([IMAGES])[3:], strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.slow
def test_from_the_command_line_it_resumes_in_a_moved_folder_and_ends_the_same(scenes, tmp_path, monkeypatch):
    # Dropout has a random state, and a nested model has layers of its own.
    stem = keras.Sequential([keras.layers.Conv2D(4, 1), keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)])
    file, whole = saved(convolutions(first=[stem]), tmp_path), tmp_path / "whole"
    assert main(["train", "--backbone", file, *command_line(scenes, whole, {"train.epochs": 2})]) == 0

    moved = shutil.copytree(whole, tmp_path / "moved", ignore=shutil.ignore_patterns("saved_model", "[bl][ea]st.keras"))
    last, _ = list_checkpoints(moved / "checkpoints")
    last.unlink()
    with pytest.raises(tfdefect.UserError, match="another backbone"):
        tfdefect.train(out=moved, resume=True, backbone=saved(convolutions(), tmp_path))
    (whole / "backbone.keras").unlink()
    assert main(["train", "--out", str(moved), "--resume"]) == 0
    assert_same_state(whole, moved)
    assert read_changes(moved / "config.yaml")["model.backbone"] == str(moved / "backbone.keras")
