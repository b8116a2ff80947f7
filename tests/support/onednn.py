"""Which kernels oneDNN runs on a processor without AVX-512."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tfdefect import cpu

ROOT = Path(__file__).parents[2]
# As on Windows, and on Intel's desktop and laptop processors since 2021.
ONEDNN_ON_AVX2 = {cpu.ONEDNN_SWITCH: "1", "ONEDNN_MAX_CPU_ISA": "AVX2", "CUDA_VISIBLE_DEVICES": "-1"}
needs_avx2 = pytest.mark.skipif(
    sys.platform == "darwin" or cpu.instruction_set() not in ("AVX2", "AVX-512"), reason="needs oneDNN and AVX2"
)


def assert_no_reference_kernel(*arguments):
    """Among those that oneDNN names for the convolutions of `python ARGUMENTS`."""
    environment = os.environ | ONEDNN_ON_AVX2 | {"ONEDNN_VERBOSE": "profile_create,filter=convolution"}
    done = subprocess.run([sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernels = re.findall(r",cpu,convolution,([^,]+),(\w+),.*,(\w+_ih(\d+)oh\d+kh(\d+)\w+),", done.stdout)
    assert any("avx2" in name for name, *_ in kernels)  # so oneDNN ran, and its lines were understood
    # The gradient of a kernel that is larger than its map has no other code, and costs nothing.
    assert not {
        problem
        for name, direction, problem, height, kernel_height in kernels
        if name.startswith("ref") and not (direction == "backward_weights" and int(height) < int(kernel_height))
    }
