"""What would keep an NVIDIA card from working, said before any work. Importing this does not load TensorFlow."""

import ctypes
import logging
import os
import platform
import shutil
import sys
from importlib import metadata
from pathlib import Path

from tfdefect.errors import UserError

log = logging.getLogger(__name__)

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"

CUDNN = "nvidia-cudnn-cu12"
CUDNN_FOR_OLD_CARDS = "9.10.2.21"  # the last with code below compute capability 7.5, and the first TensorFlow allows
NEWEST_BUILT_IN = 9  # major compute capability for which TensorFlow's wheel has machine code


def visible_cards() -> list[tuple[str, tuple[int, int]]]:
    """The name and compute capability of each NVIDIA GPU that TensorFlow will use."""
    import tensorflow as tf

    cards = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [(card.get("device_name", "GPU"), found) for card in cards if (found := card.get("compute_capability"))]


def check_gpus() -> None:
    """Refuse a card whose first convolution would fail, and announce a wait that would look like a hang."""
    for name, capability in dict.fromkeys(visible_cards()):
        card = f"The {name} (compute capability {capability[0]}.{capability[1]})"
        if capability < (7, 5) and (cudnn := cudnn_version()) and cudnn >= (9, 11):
            raise UserError(
                f"{card} is too old for the installed cuDNN {cudnn[0]}.{cudnn[1]}. To use the CPU instead, set "
                f"CUDA_VISIBLE_DEVICES=-1. To use the card, run: pip install {CUDNN}=={CUDNN_FOR_OLD_CARDS}"
            )
        if capability[0] > NEWEST_BUILT_IN:
            log.warning(
                "%s is newer than TensorFlow's built-in GPU code, so the driver compiles that from PTX. The first "
                "time, this can take 30 minutes without any output. The driver keeps the result in ~/.nv/ComputeCache.",
                card,
            )


def cudnn_version() -> tuple[int, ...] | None:
    """Major and minor, where pip installed it."""
    try:
        return tuple(map(int, metadata.version(CUDNN).split(".")[:2]))
    except metadata.PackageNotFoundError:
        return None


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


def gpu_setup() -> list[object]:
    """What decides whether TensorFlow can use a GPU here, without loading it. Empty where there is no card."""
    if not has_card():
        return []
    devices = sorted(path.name for pattern in ("nvidia[0-9]*", "dxg") for path in Path("/dev").glob(pattern))
    return [platform.node(), _driver_loads(), devices, cudnn_version(), os.environ.get("CUDA_VISIBLE_DEVICES")]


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
