import huggingface_hub
import keras
import numpy as np
import pytest
import safetensors.numpy

from tfdefect.errors import UserError
from tfdefect.models.backbones.blocks import conv_norm
from tfdefect.models.backbones.checkpoint import find_checkpoint, load_checkpoint

TENSORS = {
    "stem.conv.weight": np.float32([[1, 2], [3, 4]]).reshape(2, 2, 1, 1),
    "stem.bn.weight": np.float32([2, 1]),
    "stem.bn.bias": np.float32([0, 1]),
    "stem.bn.running_mean": np.float32([1, 3]),
    "stem.bn.running_var": np.float32([4, 16]),
}


def load(path):
    images = keras.Input((1, 1, 2))
    model = keras.Model(images, conv_norm(images, "net_stem_conv", "net_stem_bn", 2))
    load_checkpoint(model, path, "net")
    return model


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """An empty hub cache, and a hub that cannot be reached."""

    def refuse(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


def test_weights_come_from_the_named_folder(tmp_path, offline):
    (tmp_path / "net").mkdir()
    safetensors.numpy.save_file(TENSORS, tmp_path / "net" / "model.safetensors")
    model = load(find_checkpoint("timm/net", tmp_path))
    # The convolution gives (3, 7); then (3 − 1) / 2 × 2 and (7 − 3) / 4 + 1.
    np.testing.assert_allclose(model(np.ones((1, 1, 1, 2)))[0, 0, 0], [2, 2], atol=1e-4)


def test_a_cached_copy_needs_no_network(tmp_path, offline):
    cached = tmp_path / "models--timm--net" / "snapshots" / "abc" / "model.safetensors"
    cached.parent.mkdir(parents=True)
    cached.touch()
    (cached.parents[2] / "refs").mkdir()
    (cached.parents[2] / "refs" / "main").write_text("abc")
    assert find_checkpoint("timm/net", None) == cached


@pytest.mark.parametrize("named", [False, True])
def test_missing_weights_say_how_to_supply_them(tmp_path, offline, named):
    with pytest.raises(UserError, match=r"hf download timm/net model\.safetensors --local-dir FOLDER/net"):
        find_checkpoint("timm/net", tmp_path if named else None)


@pytest.mark.parametrize(
    "content",
    [
        safetensors.numpy.save(TENSORS)[:-5],
        safetensors.numpy.save({key: value for key, value in TENSORS.items() if key != "stem.bn.bias"}),
        safetensors.numpy.save({**TENSORS, "stem.bn.bias": np.zeros(3, np.float32)}),
    ],
    ids=["cut short", "missing tensor", "wrong shape"],
)
def test_a_bad_checkpoint_is_refused_by_name(tmp_path, content):
    (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(UserError, match=r"bad\.safetensors"):
        load(tmp_path / "bad.safetensors")
