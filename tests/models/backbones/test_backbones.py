import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfdefect.errors import UserError
from tfdefect.models.backbones import build_backbone, build_ssd_trunk

SIZE = (64, 96)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def policy(request):
    keras.mixed_precision.set_global_policy(request.param)
    yield request.param
    keras.mixed_precision.set_global_policy("float32")


# The counts are the published ones without the classifier, and Swin-T's has two more LayerNorms.
@pytest.mark.parametrize(
    ("name", "widths", "parameters"),
    [
        ("tiny", (64, 96, 128), 339_376),
        ("mobilenetv4", (64, 96, 128), 1_136_864),
        slow("swin_t", (192, 384, 768), 27_519_354 + 2 * (192 + 384)),
        slow("resnet50", (512, 1024, 2048), 23_508_032),
        slow("vgg16", (512, 512, 512), 14_714_688),
        slow("darknet53", (256, 512, 1024), 40_584_928),
    ],
)
def test_backbone_has_its_published_shape_and_reloads(tmp_path, name, widths, parameters):
    model = build_backbone(name, SIZE, pretrained=False)
    assert model.output_shape == [(None, 8, 12, widths[0]), (None, 4, 6, widths[1]), (None, 2, 3, widths[2])]
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == parameters
    assert all(re.match(f"{name}_|backbone_images$", layer.name) for layer in model.layers)
    model.save(tmp_path / "backbone.keras")
    reloaded = keras.saving.load_model(tmp_path / "backbone.keras", safe_mode=True)
    images = np.random.default_rng(0).standard_normal((1, *SIZE, 3), np.float32)
    for ours, theirs in zip(model(images), reloaded(images), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_ssd_trunk_has_the_papers_maps():
    assert {name: output.shape[1:] for name, output in build_ssd_trunk(pretrained=False).output.items()} == {
        "pool1": (150, 150, 64),
        "pool2": (75, 75, 128),
        "pool3": (38, 38, 256),
        "pool4": (19, 19, 512),
        "conv4_3": (38, 38, 512),
        "fc7": (19, 19, 1024),
    }


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        ("tiny", "mixed_float16"),
        slow("mobilenetv4", "mixed_bfloat16"),
        slow("swin_t", "mixed_bfloat16"),
        slow("resnet50", "mixed_float16"),
        slow("vgg16", "mixed_bfloat16"),
    ],
    indirect=["policy"],
)
def test_every_weight_gets_a_dense_finite_gradient_under_xla(name, policy):
    keras.utils.set_random_seed(0)
    model = build_backbone(name, SIZE, pretrained=False)

    @tf.function(jit_compile=True, input_signature=[tf.TensorSpec((None, *SIZE, 3))])
    def gradients(images):
        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_mean(tf.cast(maps, tf.float32) ** 3) for maps in model(images, training=True))
        return tape.gradient(loss, model.trainable_weights)

    for weight, gradient in zip(model.trainable_weights, gradients(tf.random.normal((4, *SIZE, 3))), strict=True):
        assert isinstance(gradient, tf.Tensor), weight.path
        assert np.isfinite(gradient).all() and np.any(gradient), weight.path


@pytest.mark.parametrize(
    ("name", "size", "pretrained", "message"),
    [
        ("swin", SIZE, False, "Choose from: swin_t, mobilenetv4"),
        ("tiny", (64, 100), False, "multiples of 32"),
        ("darknet53", SIZE, True, "No ImageNet weights come with the darknet53"),
    ],
)
def test_impossible_requests_are_refused(name, size, pretrained, message):
    with pytest.raises(UserError, match=message):
        build_backbone(name, size, pretrained)
