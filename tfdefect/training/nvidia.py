"""Why TensorFlow sees no GPU on a machine that has an NVIDIA card."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"


def unused_card_advice() -> str | None:
    """For when TensorFlow found no GPU: the fix, or None if there is no card or it was hidden on purpose."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1") or not has_card():
        return None
    if sys.platform == "win32":
        fix = "On Windows it reaches GPUs only inside WSL2."
    elif not _driver_loads():
        fix = (
            "Install NVIDIA's driver until nvidia-smi works; in a container, pass the card in (docker run --gpus all)."
        )
    else:
        fix = "Install the CUDA libraries: pip install 'tensorflow[and-cuda]'. TF_CPP_MIN_LOG_LEVEL=0 says more."
        fix += f" Check CUDA_VISIBLE_DEVICES={visible} too." if visible else ""
    return f"This machine has an NVIDIA card that TensorFlow cannot use, so training runs on the CPU. {fix}"


def has_card() -> bool:
    # WSL2 and Windows list no PCI devices there, but have the driver's tool.
    return bool(shutil.which("nvidia-smi")) or any(
        vendor.read_text().startswith(NVIDIA_VENDOR) and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def _driver_loads() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
