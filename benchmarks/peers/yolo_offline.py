"""Import `YOLO` from here: Ultralytics then installs nothing, downloads nothing and reports to nobody."""

import os
import shutil
import sys
from pathlib import Path

import matplotlib
import torch
import torchvision_import  # noqa: F401

settings_folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tfdefect-ci", "ultralytics")
settings_folder.mkdir(parents=True, exist_ok=True)
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(settings_folder))
os.environ.update(ORT_DISABLE_TELEMETRY="1", NNCF_CI="1")
sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its own silent stand-in

threads = torch.get_num_threads()
os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # Ultralytics would set it to 1

import ultralytics  # noqa: E402
import ultralytics.engine.trainer  # noqa: E402
from ultralytics import YOLO  # noqa: E402
from ultralytics.utils import USER_CONFIG_DIR, torch_utils  # noqa: E402

__all__ = ["YOLO"]

ultralytics.settings.update(sync=False)
# It would fetch a font for its plots, and a model to try mixed precision with.
shutil.copyfile(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / "Arial.ttf")
ultralytics.engine.trainer.check_amp = lambda model: next(model.parameters()).is_cuda
# It would leave one core idle, which on two cores halves its speed.
torch_utils.NUM_THREADS = threads
