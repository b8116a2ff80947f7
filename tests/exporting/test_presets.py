"""The presets' networks, untrained, in every format and in TensorFlow 2.15."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfdefect
from tests.exporting import bare_serving
from tests.support.environments import needs, run_reference
from tests.support.onednn import assert_no_reference_kernel, needs_avx2
from tests.support.squares import FORMATS
from tests.support.untrained import noise_photo, small_config, write_untrained
from tfdefect.exporting.source import ExportSource
from tfdefect.exporting.writing import exporting, synthetic_images

TF215 = "TFDEFECT_TF215_PYTHON"
NETWORKS = ["cstd-plus", "cstd-lite", "ssd"]  # the other presets have no layer that these lack
SERVE_ONE = """
import sys, numpy as np, tensorflow as tf
model, height, width = tf.saved_model.load(sys.argv[1]), *map(int, sys.argv[2:])
for scale in 1, 2.5:  # whole, and with nine tiles
    photo = np.zeros((int(scale * height), int(scale * width), 3), np.uint8)
    model.signatures["serving_default"](images=tf.constant(photo[None]))
    model.signatures["encoded"](images=tf.io.encode_png(photo)[None])
assert "tfdefect" not in sys.modules
import tfdefect
list(tfdefect.load(sys.argv[1]).detect([photo], tiles="off"))
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=NETWORKS)
def saved_model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp(request.param) / "saved_model"
    yield path, write_untrained(small_config(request.param), path)
    shutil.rmtree(path)


@pytest.mark.parametrize("format", FORMATS)
def test_preset_exports(tmp_path, saved_model, format):
    path, metadata = saved_model
    result = tfdefect.export(path, format, tmp_path / "export")
    assert max(result.deviation) < 1e-4
    assert tfdefect.load(result).metadata == metadata
    shutil.rmtree(result)


@needs_avx2
def test_one_photo_meets_no_reference_kernel_in_bare_tensorflow(saved_model):
    path, metadata = saved_model
    assert_no_reference_kernel("-c", SERVE_ONE, path, *map(str, metadata.size))


@pytest.fixture(scope="module", params=[False, True], ids=["one view", "flips"])
def small_source(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "saved_model"
    write_untrained(small_config("demo").with_settings({"detect.flips": request.param}), path)
    return ExportSource(path)


@pytest.mark.parametrize("format", FORMATS)
def test_int8_keeps_the_boxes(tmp_path, small_source, format):
    with exporting(small_source, format, "int8", synthetic_images(small_source), tmp_path / "export") as written:
        assert max(written.deviation) < 0.02


@needs(TF215)
def test_saved_model_gives_the_same_boxes_in_tensorflow_215(tmp_path, saved_model):
    path, metadata = saved_model
    photo = noise_photo([side * 5 // 4 for side in metadata.size])
    ours = bare_serving.serve(tf.saved_model.load(str(path)), photo)
    theirs = run_reference(TF215, bare_serving.__file__, tmp_path, {"photo": photo}, path)
    for signature in ("serving_default", "encoded"):
        old, new = (
            np.column_stack([found[f"{signature}/{name}"][:20] for name in ("boxes", "classes", "scores")])
            for found in (theirs, ours)
        )
        assert ours[f"{signature}/num_detections"] >= 20
        same = np.isclose(new[:10, None], old, rtol=1e-4, atol=[0.01] * 5 + [0]).all(axis=-1)
        assert same.any(axis=1).all()  # in any order, as near ties may swap
