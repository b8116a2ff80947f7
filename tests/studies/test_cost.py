import json
import os
import subprocess
from pathlib import Path

import keras
import pytest

from tests.support.environments import needs
from tfdefect.config.cstd import CstdModelSettings
from tfdefect.config.ssd import SsdModelSettings
from tfdefect.models.cstd import build_cstd
from tfdefect.models.ssd import build_ssd
from tfdefect.studies.cost import count_flops, count_parameters

TORCH_STEP = Path(__file__).parents[2] / "benchmarks" / "peers" / "torch_step.py"


def test_counts_equal_the_closed_forms():
    layers = [
        keras.layers.Conv2D(8, 3, 2, "same"),
        keras.layers.BatchNormalization(),
        keras.layers.DepthwiseConv2D(3),
        keras.layers.Dense(5, use_bias=False),
    ]
    network = keras.Sequential([keras.Input((16, 12, 3)), *layers])
    assert count_flops(network) == 2 * (8 * 6 * 8 * 27 + 6 * 4 * 8 * 9 + 6 * 4 * 5 * 8)
    assert count_parameters(network) == 8 * 28 + 2 * 8 + 8 * 10 + 8 * 5


@needs("TFDEFECT_TORCH_PYTHON")
@pytest.mark.parametrize("name", ["cstd", "ssd"])
def test_counts_agree_with_pytorchs_counter_on_the_same_network(name):
    command = [os.environ["TFDEFECT_TORCH_PYTHON"], TORCH_STEP, name, "--size", "224", "224", "--count-only"]
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    if name == "ssd":
        network = build_ssd(3, SsdModelSettings(pretrained=False))
        # Our bilinear resizing is two matrix products; PyTorch counts none for its own.
        resizing = sum(2 * 256 * small * large * (small + large) for small, large in ((19, 38), (38, 75), (75, 150)))
    else:
        network, resizing = build_cstd(3, CstdModelSettings(pretrained=False, size=224)), 0
    assert count_parameters(network) == theirs["parameters"]
    assert count_flops(network) - resizing == pytest.approx(theirs["forward_flops"], rel=1e-4)
