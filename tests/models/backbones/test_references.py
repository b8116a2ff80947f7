"""Each backbone gives the maps of torchvision or timm under the same weights."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.environments import needs, run_reference
from tfdefect.models.backbones import ARCHITECTURES, build_backbone, build_ssd_trunk
from tfdefect.models.backbones.checkpoint import find_checkpoint, load_checkpoint

TORCH = "TFDEFECT_TORCH_PYTHON"
PRETRAINED = [name for name, architecture in ARCHITECTURES.items() if architecture.repository]
# No Swin stage is a multiple of 7 here, and the last, 5×9, shifts along one axis only.
SIZE = (160, 288)
IMAGES = {
    "backbone": np.random.default_rng(0).standard_normal((2, *SIZE, 3), np.float32),
    "ssd": np.random.default_rng(1).standard_normal((1, 300, 300, 3), np.float32),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("torch")


@pytest.fixture(scope="module")
def reference(folder):
    for name in PRETRAINED:
        (folder / f"{name}.safetensors").symlink_to(find_checkpoint(ARCHITECTURES[name].repository, None))
    return run_reference(TORCH, Path(__file__).with_name("torch_maps.py"), folder, IMAGES, folder)


def assert_same_maps(maps, reference, name):
    for level, ours in enumerate(maps):
        theirs = reference[f"{name}_{level}"]
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * np.abs(theirs).max())


@needs(TORCH)
@pytest.mark.parametrize("name", PRETRAINED)
def test_pretrained_backbone_equals_its_reference(reference, name):
    assert_same_maps(build_backbone(name, SIZE, pretrained=True)(IMAGES["backbone"]), reference, name)


@needs(TORCH)
def test_darknet53_equals_timm_under_the_same_random_weights(reference, folder):
    model = build_backbone("darknet53", SIZE, pretrained=False)
    load_checkpoint(model, folder / "darknet53.safetensors", "darknet53")
    assert_same_maps(model(IMAGES["backbone"]), reference, "darknet53")


@needs(TORCH)
def test_ssd_trunk_equals_torchvision(reference):
    maps = build_ssd_trunk(pretrained=True)(IMAGES["ssd"])
    assert_same_maps([maps[name] for name in ("pool1", "pool2", "pool3", "pool4", "conv4_3", "fc7")], reference, "ssd")
